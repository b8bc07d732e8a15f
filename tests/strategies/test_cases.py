"""What the cases of a test cover, and the strategies that users import."""

import json
import sys
from functools import cache
from math import prod
from random import Random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from inprocess import entry_for

from opcert.backends.numpy import NumpyBackend
from opcert.conformance import check
from opcert.reference.domain.forms import Values
from opcert.specs import InputError, load_entries
from opcert.specs.dtypes import bits
from opcert.specs.entry import Entry
from opcert.strategies import calls
from opcert.strategies.arrays.build import build
from opcert.strategies.arrays.values import ValueMaker
from opcert.strategies.coverage import Aspect, content_classes, structure_classes
from opcert.strategies.drawn import any_recipe, drawing, explore
from opcert.strategies.effort import Level
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.levels import digest, recipes_for
from opcert.strategies.valid.space import Space

OPS = ["Exp", "Round", "Addr", "Expand", "Transpose"]


@cache
def planned(op, dtype="float16", seed=0, strided=True, degenerate=True):
    space = Space(entry_for(op, dtype), degenerate)
    return space, recipes_for(space, seed=seed, strided=strided)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("op", OPS)
def test_standard_covers_every_class_of_case_without_hypothesis(op, seed):
    space, recipes = planned(op, seed=seed)
    directed = [recipe for recipe in recipes if not recipe.drawn]
    covered = {
        name
        for recipe in directed
        for _, name in structure_classes(space, recipe) | content_classes(space, recipe)
    }
    wanted = {"unit axis", "equal sizes", "2^k", "2^k + 1", "2^k - 1", "tails on two axes"}
    wanted |= {"axis past 2^16", "past 2^20 elements", "permuted", "stepped", "offset", "stride-0"}
    wanted |= {"special", "subnormal", "every", "bits", *space.operator.hints.aims}
    wanted |= {"2"} if op == "Addr" else set("012345678")
    wanted |= set() if op == "Expand" else {"empty"}
    wanted |= {"base + scale + shift", "scale + shift", "base"} if op == "Exp" else set()
    wanted |= {"beta zero", "beta nan", "alpha one", "alpha infinity"} if op == "Addr" else set()
    assert wanted <= covered
    drawn = [recipe.identity for recipe in recipes if recipe.drawn]
    assert drawn and len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_standard_has_every_16_bit_input_at_every_decimals(dtype):
    space, recipes = planned("Round", dtype)
    whole = set()
    for recipe in (recipe for recipe in recipes if "every" in recipe.values):
        call = build(space, recipe).call
        if np.unique(bits(call.inputs[0])).size == 1 << 16:
            whole.add(call.attrs["decimals"])
    assert whole == set(range(-10, 11))


def test_a_backend_gets_only_what_it_declares():
    space, recipes = planned("Transpose", strided=False, degenerate=False)
    cases = [build(space, recipe) for recipe in recipes if np.prod(recipe.shape) < 1000]
    assert not any(case.strided or case.empty or not case.call.outputs[0].shape for case in cases)
    _, unlimited = planned("Transpose")
    assert sum(recipe.drawn for recipe in recipes) == sum(recipe.drawn for recipe in unlimited) > 0


def test_max_elements_reaches_past_2_to_the_31():
    space = Space(entry_for("Expand", "int8"))
    shapes = [r.shape for r in recipes_for(space, Level.SMOKE, max_elements=1 << 31)]
    assert max(np.prod(shape, dtype=object) for shape in shapes) > 1 << 31
    assert max(max(shape, default=0) for shape in shapes) < 1 << 31  # the shape input is int32


@pytest.mark.parametrize("limit", [1 << 20, 1 << 22, 1 << 24])
@pytest.mark.parametrize("op, dtype", [("Exp", "float32"), ("Transpose", "int8")])
def test_a_max_elements_that_certifies_is_passed_and_keeps_the_cases_past_2_to_the_20(
    op, dtype, limit
):
    space, usual = planned(op, dtype)
    limited = recipes_for(space, max_elements=limit, strided=True)
    assert limit < max(prod(recipe.shape) for recipe in limited) < max(1.15 * limit, 5 << 20)

    def crossings(recipes):
        return {name for recipe in recipes for name in recipe.crossings if "2^20" in name}

    assert crossings(limited) == crossings(usual) != set()


@pytest.mark.parametrize("level", [Level.SMOKE, Level.STANDARD])
@pytest.mark.parametrize("op", ["Add", "MatMulV3", "Attention"])
def test_no_case_is_past_a_low_max_elements(op, level):
    space = Space(entry_for(op, "float16"))
    recipes = recipes_for(space, level, max_elements=5000)
    assert 2500 < max(space.family.cost(recipe.shape) for recipe in recipes) <= 5000


def test_the_digest_stands_for_the_arrays():
    space, recipes = planned("Addr")
    for recipe in recipes[::97]:
        first, second = (build(space, recipe) for _ in range(2))
        assert [a.tobytes() for a in first.arrays] == [a.tobytes() for a in second.arrays]
    assert digest(recipes) != digest(planned("Addr", seed=1)[1])


def test_constants_in_local_modules_do_not_change_the_cases(project):
    project.write("constants.py", f"NUMBERS = {json.dumps(list(range(-300, 5000)))}")
    script = """
        import constants
        from opcert.specs import load_entries
        from opcert.strategies.levels import digest, recipes_for
        from opcert.strategies.valid.space import Space

        entry = next(e for e in load_entries() if (e.op, e.dtypes) == ("Exp", ("float16",)))
        print(digest(recipes_for(Space(entry), strided=True)))
    """
    _, output = project.command(sys.executable, project.write("main.py", script))
    assert output.strip() == digest(planned("Exp")[1])


@pytest.mark.parametrize("entry", load_entries()[::3], ids=lambda entry: entry.bin_filename[:20])
@settings(max_examples=20)
@given(data=st.data())
def test_users_can_draw_calls_and_check_outputs(entry, data):
    call = data.draw(calls(entry, strided=True))
    assert all(isinstance(x, np.ndarray) and x.flags.writeable for x in call.inputs)
    (output,) = NumpyBackend().run(call)
    assert (output.shape, output.dtype) == call.outputs[0]
    check(call, output)


def test_check_says_what_is_wrong_and_hypothesis_can_shrink_to_it():
    def fails(call):
        try:
            check(call, np.floor(call.inputs[0] + np.float32(0.5)))
        except AssertionError as error:
            assert "accepted" in str(error)
            return True
        return False

    smallest = find(
        calls(entry_for("Round", "float32")), fails, settings=settings(max_examples=300)
    )
    assert smallest.inputs[0].size == 1


@pytest.mark.sampled
@pytest.mark.parametrize("seed, op", [*enumerate(["Transpose", "Add", "ReduceMax", "Addr"])])
def test_hypothesis_shrinks_a_fault_of_one_rare_value_to_one_element(op, seed):
    def has_it(call):
        return bool((bits(call.inputs[0]) % 997 == 123).any())

    strategy = calls(entry_for(op, "float32"), strided=True, max_elements=1 << 12)
    plain = settings(max_examples=300, phases=[Phase.generate, Phase.shrink])
    found = find(strategy, has_it, settings=plain, random=Random(seed))
    assert found.inputs[0].size == 1


@pytest.mark.sampled
@pytest.mark.parametrize("op", ["Addr", "Add", "Transpose", "ReduceSum"])
def test_calls_draws_every_class_of_case_that_the_suite_has(op):
    space, recipes = planned(op)
    table, random = FactorTable(space, strided=True), Random(0)
    drawn = (any_recipe(table, 1 << 20, 0, random.randint) for _ in range(6000))

    def classes(some):
        return set().union(*(structure_classes(space, r) | content_classes(space, r) for r in some))

    assert classes(recipes) - classes(drawn) <= {(Aspect.SHAPES, "past 2^24 elements")}


def test_calls_reaches_its_largest_size_under_hypothesis():
    strategy = calls(entry_for("Transpose", "int8"), max_elements=1 << 17)
    quick = settings(max_examples=2000, phases=[Phase.generate])
    found = find(strategy, lambda c: c.inputs[0].size > 1 << 17, settings=quick, random=Random(0))
    assert found.inputs[0].size < 1 << 21


@pytest.mark.parametrize(
    "low, high, expected",
    [(3, 3, {3}), (-2, 2, {-2, -1, 0, 1, 2}), (-4, -3, {-4, -3}), (0, -1, {0})],
    ids=["one integer", "around zero", "negative", "the axes of a scalar"],
)
def test_hypothesis_draws_every_integer_of_a_small_range_and_no_other(low, high, expected):
    seen = set()
    explore(drawing(lambda randint: randint(low, high)), seen.add, salt=0, count=50)
    assert seen == expected


def test_an_entry_without_a_reference_has_no_strategy():
    with pytest.raises(InputError, match="no reference"):
        calls(Entry("Unheard", "k", (), ()))


@pytest.mark.parametrize("seed", [0, 2])
def test_no_hard_value_leaves_much_of_a_large_case_open(seed):
    space = Space(entry_for("Addr", "float32"))
    recipes = recipes_for(space, Level.STANDARD, seed, strided=True)
    thin = [recipe for recipe in recipes if max(recipe.shape) > 1 << 18]
    assert thin
    for recipe in thin:
        (right,) = build(space, recipe).expected
        assert right.open is None or np.mean(right.open) < 0.05


def test_large_random_inputs_of_other_seeds_have_other_values():
    makers = [ValueMaker(np.random.default_rng(seed), np.dtype(np.uint64)) for seed in range(3)]
    values = np.concatenate([maker.make(Values.BITS, 1 << 20) for maker in makers])
    assert np.diff(np.sort(values)).all()
