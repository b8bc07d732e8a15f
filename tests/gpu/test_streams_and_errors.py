import pytest


@pytest.mark.parametrize("name", ["illegal_address", "illegal_address_on_another_stream"])
def test_an_illegal_address_is_blamed_on_its_own_case(check, opcert, project, name):
    kernel = f"doubling.py:{name}"
    assert check(kernel, "double", "n")[0] == 1
    (failure,) = project.failures().values()
    assert "illegal memory access" in failure["message"]
    assert failure["input_elements"] > 100
    assert not failure["earlier_calls"]
    assert not failure["intermittent"]
    assert opcert("replay", failure["path"], *failure["replay_arguments"])[0] == 1


def test_a_kernel_may_use_another_stream(check):
    assert check("doubling.py:joins_its_stream", "double", "n")[0] == 0


def test_a_result_must_be_ready_on_the_callers_stream(check):
    status, text = check("doubling.py:never_joins_its_stream", "double", "n; n<=64")
    assert status == 1
    assert "had not waited for" in text
