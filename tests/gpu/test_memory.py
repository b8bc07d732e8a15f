import pytest


def test_a_right_kernel_passes_on_the_gpu(check, project):
    assert check("doubling.py:right", "double", "n")[0] == 0
    assert project.result()["device"].startswith("cuda")


@pytest.mark.parametrize(
    "name",
    [
        "writes_past_its_input",
        "writes_before_its_input",
        "writes_past_its_output",
        "writes_before_its_output",
        "writes_past_its_scratch",
    ],
)
def test_a_stray_write_is_out_of_bounds(check, project, name):
    assert check(f"doubling.py:{name}", "double", "n")[0] == 1
    assert set(project.failures()) == {"out_of_bounds"}


@pytest.mark.parametrize("name", ["leaves_the_last_unwritten", "adds_to_empty_scratch"])
def test_memory_that_was_never_written_fails_every_time(check, project, name):
    assert check(f"doubling.py:{name}", "double", "n")[0] == 1
    assert not project.failures()["value"]["intermittent"]


def test_a_strided_input_leaves_the_others_aligned(check):
    assert check("doubling.py:needs_alignment", "add", "m n strided, m n")[0] == 0
