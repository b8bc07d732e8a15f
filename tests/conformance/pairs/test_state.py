"""What a reference reads or keeps beside its arguments is varied, or else is no pass."""

import pytest
import torch
from checks import check, opcert
from kernel_checks import fault, no_verdict, quick
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("in_own_folder")

ONE = "n; n=3"


def module_of(forward, **tensors):
    module = type("Layer", (nn.Module,), {"forward": forward})()
    for name, x in tensors.items():
        (module.register_parameter if isinstance(x, nn.Parameter) else module.register_buffer)(
            name, x
        )
    return module


def test_parameters_in_a_closure_are_no_pass_unless_they_are_kept():
    layer = nn.PReLU()
    pair = lambda x: functional.leaky_relu(x, 0.25), lambda x: layer(x)
    assert 'add "keep *"' in no_verdict(*pair, ONE)
    quick(*pair, ONE, limits="keep *")


def test_a_modules_forward_stands_for_the_module():
    kernel = module_of(lambda own, x: functional.leaky_relu(x, 0.25), weight=nn.PReLU().weight)
    assert "weight[1] = " in fault(kernel.forward, nn.PReLU().forward, ONE)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "scale",
    [torch.ones(3), nn.Parameter(torch.ones(3, dtype=torch.int8), False)],
    ids=["buffer", "int8"],
)
def test_a_tensor_that_awaits_a_checkpoint_is_varied(scale):
    reference = module_of(lambda own, x: x * own.scale, scale=scale)
    quick(reference, reference, ONE)
    assert "scale[3] = " in fault(module_of(lambda own, x: x * 1, scale=scale), reference, ONE)


def test_a_buffer_with_other_values_is_named():
    kernel, reference = (
        module_of(lambda own, x: x * own.table, table=torch.arange(3.0) + k) for k in (0, 1)
    )
    assert "hold other values in table" in fault(kernel, reference, ONE)


def test_state_outside_buffers_is_no_pass():
    total, calls = torch.zeros(3), []
    assert "neither an argument nor a buffer" in no_verdict(
        torch.neg, lambda x: (total.add_(x), -x)[1], ONE
    )
    assert "called again" in no_verdict(torch.neg, lambda x: calls.append(0) or x * len(calls), ONE)
    quick(torch.neg, lambda x: torch.tensor([0.0] * 3).sub_(x), ONE)


def test_an_update_that_cannot_be_followed_is_not_taken_for_none():
    def step(p):
        p.mul_((2 * p.sum()).item())

    assert "of a computed float" in no_verdict(step, step, ONE)


def test_a_gradient_that_the_reference_stops_must_be_stopped():
    def reference(x, target):
        return x * target.detach()

    quick(reference, reference, f"n, {ONE}", backward=True)
    assert "gradient of target" in fault(torch.mul, reference, f"n, {ONE}", backward=True)


def test_values_that_the_reference_refuses_are_no_fault():
    def loss(p):
        return functional.binary_cross_entropy(p, torch.ones_like(p))

    assert "the reference raises" in no_verdict(loss, loss, "n; n<=4")


@pytest.mark.parametrize(
    "examples", [[torch.ones(3), 2], [torch.ones(3)]], ids=["given", "default"]
)
def test_scalars_may_be_varied_beside_examples(examples):
    text = fault(
        lambda x, scale=2: x * 2, lambda x, scale=2: x * scale, examples, limits="a=3, scale=2|3"
    )
    assert "scale=3" in text


def test_inputs_may_be_repeated_and_a_replay_needs_the_examples_scalars(project):
    project.write("pair.py", "right = lambda x, s=2: x * s\nwrong = lambda x, s=2: x * 2")
    assert (
        check(
            project, "pair.py:wrong", "pair.py:right", "--inputs", "n, s=2|3", "--inputs", "n<=2"
        )[0]
        == 1
    )
    assert project.result()["sizes"] == {"n": [1, 2]}
    replay = (
        "replay",
        project.failures()["value"]["path"],
        "--backend=pair.py:wrong",
        "--in-process",
    )
    status, output = opcert(project, *replay, "--reference=pair.py:right", "--inputs=n")
    assert status == 2 and "its call has s=3" in output, output
    assert opcert(project, *replay, "--reference=pair.py:right", "--inputs=n, s=3")[0] == 1
