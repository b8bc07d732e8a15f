import pytest


@pytest.mark.parametrize(
    "name",
    [
        "writes_past_its_input",
        "writes_before_its_input",
        "writes_past_its_output",
        "writes_before_its_output",
        "writes_past_its_output_in_an_operator",
    ],
)
def test_a_stray_write_is_out_of_bounds(check, project, name):
    assert check(f"doubling.py:{name}", "double", "n", "--time-budget", "5")[0] == 1
    assert set(project.failures()) == {"out_of_bounds"}
