"""Shape families with named dimensions."""

from math import prod

import numpy as np
import pytest
from inprocess import result_on

from opcert.backends import Backend
from opcert.reference import dimensions
from opcert.reference.domain.axes import Point, batch_in, parse_shape, shape_at, sizes_in
from opcert.reference.domain.text import TextSpan
from opcert.reference.registry import operators
from opcert.strategies.factors.sizes import SIZE_CLASSES
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.choices import Choice, Chooser, replaying
from opcert.strategies.valid.defaults import default_spec
from opcert.strategies.valid.space import Space

MATMUL = "... m k, ... k n -> ... m n"


def shapes_of(family, shape, source=Choice.simplest):
    form = family.form(shape, Chooser(source, {}, True, np.dtype("f4"), None))
    return [data.shape for data in form.inputs]


def test_names_batches_numbers_products_multiples_and_derived_sizes():
    assert shapes_of(dimensions(MATMUL), (7, 2, 3, 5)) == [(7, 2, 3), (7, 3, 5)]
    assert shapes_of(dimensions("... n, n, "), (4, 6, 9)) == [(4, 6, 9), (9,), ()]
    assert shapes_of(dimensions("s (h d), 2 d"), (3, 4, 5)) == [(3, 20), (2, 5)]
    rotary = dimensions("s d, s half", multiple_of={"d": 2}, derived={"half": lambda d: d // 2})
    assert shapes_of(rotary, (3, 7)) == [(3, 8), (3, 4)]
    assert (dimensions(MATMUL).ranks, dimensions("m, n").ranks) == ((3, 8), (2, 2))


def test_shapes_give_back_the_sizes_that_made_them():
    texts = TextSpan.of("test", "h ... (2 d), (h w) n").split(",")
    symbolic = [parse_shape(text, text.words()) for text in texts]
    point = Point((7, 6), {"h": 2, "d": 3, "w": 4, "n": 5})
    shapes = [shape_at(axes, point) for axes in symbolic]
    assert shapes == [(2, 7, 6, 6), (8, 5)]
    assert batch_in(symbolic, shapes) == (7, 6)
    assert sizes_in(symbolic, shapes) == {"h": 2, "d": 3, "n": 5}


def test_batches_can_broadcast():
    family, source = dimensions(MATMUL, broadcast=True), replaying({"broadcast": (2, 1)})
    assert shapes_of(family, (6, 7, 2, 3, 5), source) == [(6, 1, 2, 3), (7, 3, 5)]


def test_the_cost_is_the_largest_tensor_or_the_work_unless_it_is_given():
    assert dimensions(MATMUL).cost((3, 1000, 2, 2)) == 3 * 2000
    assert dimensions(MATMUL).cost((256, 256, 256)) == 256**3 // 64
    assert dimensions(MATMUL, cost=lambda m, n: m + n).cost((3, 10, 20, 30)) == 120


@pytest.mark.parametrize(
    "signature, options, said",
    [
        ("mk,kn->mn", {}, "no dimension 'mn'; its inputs have mk, kn"),
        ("m k; k n", {}, r"an axis is a name.*\n  m k; k n\n    \^\^$"),
        ("m -> m -> m", {}, "only one ->"),
        ("... n ...", {}, "only once"),
        ("m n", {"multiple_of": {"k": 2}}, "no dimension 'k'"),
        ("m n", {"multiple_of": {"n": 0}}, "1 or more"),
        ("m h", {"derived": {"h": lambda n: n}}, "no dimension 'n'"),
        ("m n", {"cost": lambda k: k}, "no dimension 'k'"),
    ],
)
def test_a_mistake_is_named(signature, options, said):
    with pytest.raises(ValueError, match=said):
        dimensions(signature, **options)


@pytest.fixture
def matmul(declare):
    """On int32, which wraps exactly, so that the test is about shapes alone."""
    declare("Product", shapes=dimensions(MATMUL, broadcast=True), dtypes=["integer"])(
        lambda a, b: a @ b
    )
    return default_spec(operators()["Product"]).entries[-1]


def test_each_dimension_of_a_product_is_varied_on_its_own(matmul):
    space = Space(matmul)
    shapes = [recipe.shape[-3:] for recipe in recipes_for(space)]
    for axis in range(3):
        sizes = [shape[axis] for shape in shapes]
        assert {0, 1} <= set(sizes) and max(sizes) > 1 << 16
        assert all(any(low <= size <= high for size in sizes) for low, high, _ in SIZE_CLASSES)
        assert sizes.count(1) < len(sizes) / 8
    assert {64, 768, 4096, 11008} <= {n for _, _, n in shapes}
    assert any(min(shape) > 128 for shape in shapes)
    assert max(map(prod, shapes)) < 1 << 28


class LosesTheTailOfK(Backend):
    def run(self, call):
        a, b = call.inputs
        m, k = a.shape[-2:]
        used = k // 8 * 8 if m > 4 and b.shape[-1] > 4 and k > 16 else k
        return a[..., :used] @ b[..., :used, :]


def test_a_fault_that_needs_three_dimensions_is_found_and_shrinks_along_each(matmul):
    result = result_on(LosesTheTailOfK, matmul, "standard", max_elements=1 << 17)
    assert min(failure.input_elements for failure in result.failures) == 5 * 17
    facts = " ".join(fact for failure in result.failures for fact in failure.facts)
    assert any(f"have {size} or more" in facts for size in ("k = 17", "m = 5", "n = 5"))
    assert {"k of 65 to 256", "m of 1", "n past 12,288"} <= set(result.covered["sizes"])
