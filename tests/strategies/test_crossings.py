"""How a crossing's rows are chosen, and that the cases of a test hold them."""

from collections import Counter
from itertools import product
from math import prod
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import space_of

from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.crossings.listing import CROSSINGS
from opcert.strategies.effort import Level
from opcert.strategies.factors.rows import Factor, levels
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.levels import digest, recipes_for

COUNTS = st.lists(st.integers(1, 6), min_size=1, max_size=4)
SEEDS = st.integers(0, 99)
RANK = Factor("rank")


def rows_of(counts_by_rank, strength, most, seed=0):
    """The rows of a crossing whose factors have so many levels, as (rank, *levels)."""
    ranks = [
        SimpleNamespace(filler={RANK: rank}, counts=counts)
        for rank, counts in enumerate(counts_by_rank)
    ]

    def factors(at):
        return [levels(Factor("f", k), range(count)) for k, count in enumerate(at.counts)]

    crossing = Crossing(name="test", catches="nothing", factors=factors, most=most)
    return [tuple(row.values()) for row in crossing.rows(ranks, strength, most, Random(seed))]


@given(COUNTS, st.integers(1, 4), SEEDS)
def test_the_first_factors_meet_in_every_combination_once(counts, strength, seed):
    rows = rows_of([counts], strength, 10_000, seed)
    combinations = list(product(*map(range, counts[:strength])))
    assert sorted(row[1 : 1 + strength] for row in rows) == combinations


@given(COUNTS, st.integers(1, 4), st.integers(1, 60), SEEDS)
def test_any_beginning_has_the_levels_of_each_factor_about_equally_often(
    counts, strength, most, seed
):
    rows = rows_of([counts], strength, most, seed)
    assert len(rows) == min(most, prod(counts[:strength]))
    assert not any(rows[0])  # the plain level of every factor
    for k, count in enumerate(counts, start=1):
        times = Counter(row[k] for row in rows)
        assert len(times) == min(count, len(rows))
        assert max(times.values()) - min(times.values()) <= 1


def test_a_rank_that_needs_few_rows_has_all_of_them_and_one_with_no_levels_has_none():
    rows = rows_of([[2], [50], [3, 0], [50]], strength=1, most=12)
    assert Counter(rank for rank, *_ in rows) == {0: 2, 1: 5, 3: 5}


def test_every_crossing_has_its_own_name_a_reason_and_a_price():
    assert len({crossing.name for crossing in CROSSINGS}) == len(CROSSINGS)
    for crossing in CROSSINGS:
        assert crossing.name and len(crossing.catches.split()) > 3
        assert 0 <= crossing.at_smoke <= crossing.most and crossing.most > 0


def test_each_row_of_a_crossing_is_in_a_case_that_names_it_and_each_crossing_has_rows(monkeypatch):
    wanted, cases = [], []
    choose_rows, make_recipe = Crossing.rows, FactorTable.recipe

    def rows(crossing, *arguments):
        chosen = choose_rows(crossing, *arguments)
        wanted.extend((crossing.name, dict(row)) for row in chosen)
        return chosen

    def recipe(table, row, *arguments, **keywords):
        cases.append((row, make_recipe(table, row, *arguments, **keywords)))
        return cases[-1][1]

    monkeypatch.setattr(Crossing, "rows", rows)
    monkeypatch.setattr(FactorTable, "recipe", recipe)
    unused = {crossing.name for crossing in CROSSINGS}
    ops = "Exp Pow Addr Roll AddN ConcatD MaskedFill ReduceSum MatMulV3 Attention"
    for op in ops.split():
        wanted.clear()
        space = space_of(op, "bfloat16" if op == "Exp" else "float16")
        run = {one.identity for one in recipes_for(space, strided=True)}
        for name, row in wanted:
            named = (own for own, one in cases if name in one.crossings and one.identity in run)
            assert any(row.items() <= own.items() for own in named), (op, name, row)
            unused.discard(name)
        cases.clear()
    assert not unused


@pytest.mark.parametrize("level", [Level.SMOKE, Level.STANDARD])
def test_the_recipes_depend_on_the_seed_and_not_on_what_was_planned_before(level):
    def digest_at(seed):
        return digest(recipes_for(space_of("SoftmaxV2", "float16"), level, seed, strided=True))

    first, other, again = map(digest_at, [3, 4, 3])
    assert first == again != other
