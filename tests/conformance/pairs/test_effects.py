"""A check judges all that a call does, and not only the values that it returns."""

from collections import namedtuple
from itertools import cycle

import pytest
import torch
from kernel_checks import fault, no_verdict, quick
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("in_own_folder")

ONE, TWO, GRID = "n; n=3", "n, n; n=3", "m n; m=2, n=3"


def add_to(x, y):
    return x.add_(y)


def add_to_data(x, y):
    x.data.add_(y)


def add_if_asked(x, y, in_place=False):
    return x.add_(y) if in_place else x + y


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    ("kernel", "reference", "inputs", "told"),
    [
        (torch.add, add_to, TWO, "x afterwards[0] is"),
        (lambda x, y: None, add_to_data, TWO, "x afterwards["),
        (lambda x, y, _: x + y, add_if_asked, f"{TWO}, in_place=False|True", "in_place=True"),
        (lambda x, y, _: x.add_(y), add_if_asked, f"{TWO}, in_place=False|True", "in_place=False"),
        (lambda x, y: x.add_(y).clone(), add_to, TWO, "output is a copy"),
        (lambda x, y: x.contiguous().add_(y), add_to, "n strided, n; n=3", "with strides"),
        (lambda x: x.view(-1), torch.clone, ONE, "output shares memory with x1"),
        (lambda x: (-x,) * 2, lambda x: (-x, -x), ONE, "output 1 shares memory with output 0"),
        (lambda x: -x.unsqueeze_(0)[0], torch.neg, ONE, "x1 was given another shape"),
    ],
)
def test_what_is_written_and_shared_must_be_as_in_the_reference(kernel, reference, inputs, told):
    assert told in fault(kernel, reference, inputs)


@pytest.mark.parametrize(
    ("kernel", "reference", "inputs"),
    [
        (lambda x, y: torch.add(x, y, out=x), add_to, "n strided, n; n=3"),
        (add_if_asked, add_if_asked, f"{TWO}, in_place=False|True"),
        (lambda x: x.T.clone(), torch.t, GRID),
        (lambda x: x.T.contiguous(), lambda x: x.T.contiguous(), "m n strided; m=2, n=3"),
        (lambda x: torch.stack([-x, x], 1).unbind(1), lambda x: (-x, x.clone()), ONE),
        (lambda x: -x.numpy(), torch.neg, ONE),
    ],
    ids=["in place", "at times", "a copy for a view", "by layout", "interleaved", "an array"],
)
def test_a_kernel_with_the_same_effect_passes(kernel, reference, inputs):
    quick(kernel, reference, inputs)


def test_a_reference_that_writes_to_an_input_only_at_some_sizes_is_no_pass():
    def reference(x):
        return -(x.zero_() if len(x) > 7 else x)

    assert "only for some sizes" in no_verdict(
        lambda x: -x * (len(x) <= 7), reference, "n in 0..1; n<=9"
    )


Ends, Reversed = namedtuple("Ends", "low high"), namedtuple("Reversed", "high low")


@pytest.mark.parametrize(
    ("kernel", "reference", "told"),
    [
        (lambda x: {"b": -x, "a": 2 * x}, lambda x: {"a": -x, "b": 2 * x}, "output a[0] is"),
        (lambda x: {"b": -x}, lambda x: {"a": -x}, "{'b': tensor}, not {'a': tensor}"),
        (lambda x: (-x,), torch.neg, "it returns (tensor,), not tensor"),
        (lambda x: (None, -x), lambda x: (-x, None), "(None, tensor), not (tensor, None)"),
        (lambda x: Reversed(-x, 2 * x), lambda x: Ends(-x, 2 * x), "(high=tensor, low=tensor)"),
    ],
)
def test_results_are_judged_by_their_nesting_and_names(kernel, reference, told):
    assert told in fault(kernel, reference, ONE)


def test_a_dict_may_have_another_order_and_a_tuple_may_be_a_list():
    quick(lambda x: {"b": [-x], "a": 2 * x}, lambda x: {"a": 2 * x, "b": (-x,)}, ONE)


@pytest.mark.parametrize(
    "buffers", [[torch.empty(9)], list(torch.empty(2, 9)), list(torch.empty(20, 9))], ids=len
)
def test_a_result_must_outlive_later_calls(buffers):
    ring = cycle(buffers)
    text = fault(lambda x: torch.neg(x, out=next(ring)[: len(x)]), torch.neg, "n; n<=9")
    assert "a later call overwrote output" in text and "x1[1] = " in text


def test_a_kernel_may_hold_on_to_its_last_result():
    held = {}
    quick(lambda x: held.update(last=-x) or held["last"], torch.neg, ONE)


def test_an_incoming_gradient_must_not_be_written_to():
    in_place = doubling(lambda context, g: g.contiguous().mul_(2))
    assert "gradient of output was changed" in fault(in_place, lambda x: 2 * x, ONE, backward=True)


@pytest.mark.parametrize("reads_version", [False, True])
def test_a_cache_must_notice_an_input_that_is_changed_in_place(reads_version):
    cache = {}

    def kernel(x, weight):
        version = weight._version if reads_version else 0
        if cache.get("weight") is not weight or cache["version"] != version:
            cache.update(weight=weight, version=version, packed=weight.clone())
        return x * cache["packed"]

    if reads_version:
        quick(kernel, torch.mul, TWO)
    else:
        assert "changed in place" in fault(kernel, torch.mul, TWO)


class Average(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("scale", torch.full([3], 2.0))

    def update(self, x):
        self.mean = 0.5 * self.mean + x
        self.steps += 1

    def forward(self, x):
        self.update(x)
        return x * self.scale


def average_that(update):
    return type("Kernel", (Average,), {"update": update})()


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("update", "told"),
    [
        (lambda own, x: (own.mean.copy_(x), own.steps.add_(1)), "mean afterwards"),
        (lambda own, x: (own.mean.mul_(0.5).add_(x), own.steps.fill_(1)), "steps afterwards"),
        (
            lambda own, x: (Average.update(own, x), own.scale.add_(0 * x + 1e-9)),
            "scale was changed",
        ),
    ],
)
def test_a_modules_buffers_are_judged(update, told):
    assert told in fault(average_that(update), Average(), ONE)


def test_a_buffer_may_be_updated_in_place_or_be_kept_out_of_the_check():
    reference = Average()
    quick(
        average_that(lambda own, x: (own.mean.mul_(0.5).add_(x), own.steps.add_(1))), reference, ONE
    )
    quick(average_that(lambda own, x: own.steps.add_(1)), reference, ONE, limits="keep mean")
    quick(Average(), reference, [torch.ones(3)])
    assert reference.steps == 0 and not reference.mean.any()


@pytest.mark.slow
def test_running_statistics_are_judged():
    class Biased(nn.BatchNorm1d):
        def forward(self, x):
            self.num_batches_tracked += 1
            self.running_mean.lerp_(x.mean(0), 0.1)
            self.running_var.lerp_(x.var(0, correction=0), 0.1)
            return functional.batch_norm(x, None, None, self.weight, self.bias, True)

    inputs = "m 2 in -4..4; m=3"
    options = {"allow": ["finite-inputs"]}
    quick(nn.BatchNorm1d(2), nn.BatchNorm1d(2), inputs, backward=True, **options)
    assert "running_var afterwards" in fault(Biased(2), nn.BatchNorm1d(2), inputs, **options)


def doubling(backward, forward=lambda context, x: None):
    def twice(context, x):
        forward(context, x)
        return 2 * x

    members = {"forward": staticmethod(twice), "backward": staticmethod(backward)}
    return type("Double", (torch.autograd.Function,), members)


def test_incoming_gradients_are_views_at_times_and_inputs_are_not():
    def dense_only(context, x):
        assert x.is_contiguous()

    in_memory_order = doubling(lambda context, g: 2 * g.as_strided((2, 3), (3, 1)), dense_only)
    text = fault(in_memory_order, lambda x: 2 * x, GRID, backward=True)
    assert "gradient of output[2, 3] with strides" in text and "AssertionError" not in text
    quick(doubling(lambda context, g: 2 * g, dense_only), lambda x: 2 * x, GRID, backward=True)


def test_what_a_backward_pass_needs_must_outlive_the_next_forward_pass():
    saved = {}

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            saved["x"] = x
            return x * x

        @staticmethod
        def backward(context, gradient):
            return 2 * saved["x"] * gradient

    assert "another forward pass" in fault(Square, torch.square, "n in -4..4; n=1", backward=True)


def test_a_scalar_may_decide_the_shape_of_the_incoming_gradient():
    def reference(x, dim=0):
        return x.sum(dim)

    def kernel(x, dim=0):
        return x.sum(dim) + (x - x.detach()).sum(dim) * dim

    inputs = "m n in -4..4, dim=0|1; m=2, n=3"
    quick(reference, reference, inputs, backward=True)
    assert "dim=1" in fault(kernel, reference, inputs, backward=True)


def test_an_input_that_only_some_scalars_use_has_its_gradient_checked():
    def reference(x, bias, biased=False):
        return x + bias if biased else x.clone()

    def kernel(x, bias, biased=False):
        return x + bias.detach() if biased else x.clone()

    inputs = f"{TWO}, biased=False|True"
    quick(reference, reference, inputs, backward=True)
    assert "gradient of bias" in fault(kernel, reference, inputs, backward=True)
