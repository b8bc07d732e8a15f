"""Required cases: the stated sizes, samples of very large ones, and budgets."""

import re
import time
from pathlib import Path

import pytest
import torch
from checks import check
from kernel_checks import fault, no_verdict, quick

from opcert.conformance.engine.scheduling import budget
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.sizes import capacity, sampling, sizing
from opcert.conformance.sources import pair as planning

pytestmark = pytest.mark.usefixtures("in_own_folder")


def seen_by(reference, *arguments, **options):
    """The shape and scalars of each case, in order, and what the check said if it did not pass."""
    calls = []

    def kernel(x, *others):
        calls.append((tuple(x.shape), *others))
        return reference(x, *others)

    quick(kernel, reference, *arguments, **options)
    return calls[::3]  # each case is three calls


def test_the_required_cases_come_first():
    calls = seen_by(lambda x, k=1: x * k, "m n, k=1|2|3; m<=200, n=67|128|130")
    shapes = [(1, 67), (37, 67), (128, 128), (37, 67), (37, 67), (4, 67), (4, 128), (4, 130)]
    assert calls[:8] == list(zip(shapes, [1, 1, 1, 2, 3, 1, 1, 1], strict=True))


def test_many_dimensions_do_not_leave_the_required_cases_trivial():
    """The product of these sizes is large, though no tensor is."""
    inputs = "a b, c d, e f, g h"
    calls = seen_by(lambda *xs: sum(x.sum() for x in xs), inputs)
    assert [x.shape for x in calls[1][1:]] == [(3, 3), (3, 19), (37, 67)]


def wrong_at(shape, reference=torch.neg, spoil=torch.zeros_like):
    return lambda x, *others: (spoil if x.shape == shape else torch.clone)(reference(x, *others))


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("inputs", "limits", "shape"),
    [
        ([torch.ones(21, 203)], "", (21, 203)),
        ([torch.ones(21, 203)], "a<=13", (13, 203)),
        ("n; n=3|99991|100003", "", (99991,)),
        ("n; n<=70001", "", (70001,)),
    ],
    ids=["an example", "within a limit", "a listed size", "an upper limit"],
)
def test_each_size_that_the_user_gave_is_run(inputs, limits, shape):
    assert str(list(shape)) in fault(wrong_at(shape), torch.neg, inputs, limits=limits)


def test_a_stated_size_gets_other_values_if_ordinary_ones_give_only_nan():
    def reference(x):
        return x.log().sum()

    fault(wrong_at((203,), reference, lambda y: 2 * y), reference, [torch.rand(203)])


def test_a_budget_that_leaves_out_a_required_case_is_no_pass():
    text = no_verdict(torch.clone, lambda x: x.cumsum(0), "n", time_budget=1e-6)
    assert "ran out before its required cases" in text


def test_the_first_call_is_not_charged_and_later_cases_may_be_left_out(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def kernel(x):
        clock[0] += 1 if clock[0] else 1000
        return -x

    with pytest.warns(UserWarning, match="the budget allowed"):
        quick(kernel, torch.neg, "n; n<=9", time_budget=30)


@pytest.mark.filterwarnings("ignore:kernel")
def test_the_clock_decides_only_where_to_stop(monkeypatch):
    clock = [1.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def shapes_run(seconds_for, **options):
        shapes = []

        def kernel(x):
            clock[0] += seconds_for(x)
            shapes.append(x.shape)
            return -x

        quick(kernel, torch.neg, "m n; m<=40, n<=40", **options)
        return shapes

    slow = shapes_run(lambda x: len(x) / 8, time_budget=200)
    fast = shapes_run(lambda x: 1, time_budget=200)
    assert 30 < len(slow) < len(fast) and slow == fast[: len(slow)]
    monkeypatch.setattr(planning, "_SLOW_COST", 0)
    monkeypatch.setitem(budget._DEFAULT_WORK, "smoke", 1 << 18)
    by_work = shapes_run(lambda x: 0)
    assert len(by_work) < len(fast) and shapes_run(lambda x: 100 * len(x)) == by_work


def test_a_scalar_that_the_reference_never_takes_is_no_pass():
    def reference(x, mode="a"):
        return {"a": -x, "b": 2 * x}[mode]

    text = no_verdict(reference, reference, "n, mode='a'|'b'|'c'; n=1")
    assert "the case with mode='c' was not judged" in text


def test_the_verdict_names_what_was_never_varied():
    def reference(x, scale, eps=0.5):
        return x * scale + eps

    quick(reference, reference, "n, scale=2; n=1", out="results")
    assert "never varied: reference eps=0.5, scale=2" in Path("results/report.md").read_text()


@pytest.fixture
def small_machine(monkeypatch):
    """All that is very large is a few thousand elements."""
    monkeypatch.setattr(sizing, "LARGEST_CASE", 1 << 8)
    monkeypatch.setattr(sampling, "_SAMPLE_COST", 1 << 11)
    for module in sampling, capacity:
        monkeypatch.setattr(module, "MOST_COST", 1 << 12)


@pytest.mark.usefixtures("small_machine")
@pytest.mark.parametrize(
    ("reference", "shapes", "sampled"),
    [
        (torch.neg, [(300, 200)], [{0, 1}]),
        (lambda x: x.softmax(1), [(300, 50)], [{0}]),
        (torch.mm, [(90, 90), (90, 90)], [{0}, {1}]),
        (lambda x: x.cumsum(0), [(50, 300)], [{1}]),
        (lambda x: x - x.mean(0), [(50, 300)], [{1}]),
        (lambda x: x / len(x), [(50, 300)], [{1}]),
        (lambda x: x * (x.amax(0) < 100), [(50, 300)], [{1}]),
        (lambda x: x + torch.arange(300), [(50, 300)], [{0}]),
        (lambda x: x.triu(), [(100, 300)], None),
        (lambda x: x.flip(0, 1), [(100, 300)], None),
        (lambda x: (-x, x.sum()), [(100, 300)], None),
    ],
)
def test_only_independent_axes_are_sampled(reference, shapes, sampled):
    pair = Declaration(reference, "", [torch.randn(s) for s in shapes], None, False, None, Path())
    sample = pair.operator.meaning.sample(shapes, {})
    assert (sample and list(map(set, sample.inputs))) == sampled


@pytest.mark.usefixtures("small_machine")
def test_a_triangular_input_is_sampled_though_it_cannot_repeat():
    examples = [torch.randn(90, 90).triu() for _ in range(2)]
    pair = Declaration(torch.mm, "", examples, None, False, None, Path())
    assert list(map(set, pair.operator.meaning.sample([(90, 90)] * 2, {}).inputs)) == [{0}, {1}]


@pytest.mark.usefixtures("small_machine")
def test_a_very_large_case_is_judged_on_a_sample_that_has_its_last_row():
    def spoil(y):
        y[-1] = 0
        return y

    def reference(x):
        return x.softmax(1)

    examples = [torch.randn(300, 50)]
    text = fault(wrong_at((300, 50), reference, spoil), reference, examples)
    assert "output[299, 0] is 0.0" in text and "judged on a sample" in text
    quick(reference, reference, examples)


@pytest.mark.usefixtures("small_machine")
def test_a_size_that_cannot_be_judged_is_no_pass_and_the_limit_that_is_named_gives_one():
    examples = [torch.randn(100, 300)]
    text = no_verdict(torch.triu, torch.triu, examples)
    assert "the stated size (a=100, b=300) was not judged" in text
    quick(torch.triu, torch.triu, examples, limits=re.search(r'the limit "(.*)"', text)[1])


def test_a_size_that_needs_too_much_memory_is_not_run(monkeypatch):
    monkeypatch.setattr(capacity, "free_bytes", lambda: 1 << 20)
    assert "GiB" in no_verdict(torch.neg, torch.neg, [torch.empty(1 << 16)])


def test_running_out_of_memory_at_the_stated_size_is_no_fault_and_no_pass():
    def kernel(x):
        return -x if len(x) != 100_003 else torch.empty(1 << 60)

    assert 'the limit "a<=' in no_verdict(kernel, torch.neg, [torch.empty(100_003)])


def test_an_interrupted_check_reports_the_fault_that_it_has_seen(project):

    project.write(
        "kernels.py",
        """
        calls = []

        def kernel(x):
            calls.append(x)
            if len(calls) == 40:
                raise KeyboardInterrupt
            return x + 1
        """,
    )
    status, output = check(project, "kernels.py:kernel", "torch:neg", "--inputs", "n; n<=9")
    assert status == 1 and "interrupted before this could be confirmed" in output, output
    assert project.failures()["value"]["example"]
