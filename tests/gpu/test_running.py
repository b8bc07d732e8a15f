import sys

import pytest


@pytest.mark.parametrize("reference", ["ramp_made_on_the_gpu", "ramp_moved_to_the_gpu"])
def test_a_reference_may_name_the_gpu(check, reference):
    assert check("models.py:ramp", reference, "m n")[0] == 0


def test_a_problem_may_name_the_gpu(opcert):
    assert opcert("check", "problem.py", "--reference", "problem.py", "--level", "smoke")[0] == 0


def test_check_kernel_in_the_users_own_process(opcert, project):
    status, text = project.command(sys.executable, "-m", "pytest", "in_process.py", "--tb=short")
    print(text)
    assert status == 0


def test_an_example_fails_until_the_kernel_is_mended(check, opcert, project):
    assert check("doubling.py:leaves_the_last_unwritten", "double", "n")[0] == 1
    failure = project.failures()["value"]
    replay = "replay", failure["path"], *failure["replay_arguments"]
    assert opcert(*replay)[0] == 1
    with (project.folder / "doubling.py").open("a") as file:
        file.write("leaves_the_last_unwritten = right\n")
    assert opcert(*replay)[0] == 0


@pytest.mark.parametrize("device", [(), ("--device", "cuda:0")])
def test_workers_share_the_gpu(opcert, project, device):
    selection = "--op", "Exp", "--level", "smoke"
    assert opcert("run", "--backend", "triton", "-n", "auto", *selection, *device)[0] == 0
    assert all(result["device"].startswith("cuda") for result in project.report()["results"])
