import pytest


@pytest.mark.parametrize("name", ["right", "restores_its_argument"])
def test_a_right_kernel_passes(check, name):
    assert check(f"tuned.py:{name}", "double", "n")[0] == 0


@pytest.mark.parametrize(
    "name",
    [
        "wrong_in_one_configuration",
        "wrong_in_one_configuration_of_one_key",
        "does_not_restore_its_argument",
    ],
)
def test_a_wrong_kernel_fails_and_so_does_its_example(check, opcert, project, name):
    assert check(f"tuned.py:{name}", "double", "n")[0] == 1
    failure = project.failures()["value"]
    assert opcert("replay", failure["path"], *failure["replay_arguments"])[0] == 1
