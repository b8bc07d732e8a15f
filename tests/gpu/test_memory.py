import pytest


def test_a_right_kernel_passes_on_the_gpu(check, project):
    assert check("doubling.py:right", "double", "n")[0] == 0
    assert project.result()["device"].startswith("cuda")


@pytest.mark.parametrize("name", ["leaves_the_last_unwritten", "adds_to_empty_scratch"])
def test_memory_that_was_never_written_fails_every_time(check, project, name):
    assert check(f"doubling.py:{name}", "double", "n")[0] == 1
    assert not project.failures()["value"]["intermittent"]


def test_a_strided_input_leaves_the_others_aligned(check):
    assert check("doubling.py:needs_alignment", "add", "m n strided, m n")[0] == 0


def test_a_kernel_may_capture_a_graph(check):
    assert check("doubling.py:in_a_graph", "double", "n; n=5|64")[0] == 0
