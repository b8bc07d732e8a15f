"""Hypothesis strategies. Hypothesis draws a recipe, and NumPy fills the arrays from it."""

import hashlib
import zlib
from dataclasses import replace

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from opcert.reference.domain.forms import Values
from opcert.specs.call import Call, Layout
from opcert.specs.dtypes import Array, Shape
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.strategies.build import build
from opcert.strategies.choices import RandInt, sampling
from opcert.strategies.recipe import Recipe, Reversal, Strides
from opcert.strategies.space import Space, why_untestable

# Hypothesis mixes integers from the source of imported modules into its draws, so that one seed
# could give different cases in different folders. It passes over those below 100, so larger
# numbers are put together from digits below that.
_BASE = 64
_DIGITS = [st.integers(0, top) for top in range(_BASE)]

_MOST_ELEMENTS = 1 << 13
_SIZES = [1, 2, 3, 4, 5, 2, 3, 1, 6, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65]
_TENSOR_VALUES = [
    Values.WHOLE, Values.ORDINARY, Values.MIXED, Values.MIXED, Values.MIXED, Values.LANDMARKS,
    Values.WIDE, Values.BITS, Values.SPECIAL, Values.SUBNORMAL, Values.TINY, Values.HUGE,
]  # fmt: skip
_SCALAR_VALUES = [
    Values.ONE, Values.ZERO, Values.WHOLE, Values.ORDINARY, Values.ORDINARY, Values.WIDE,
    Values.MINUS_ONE, Values.SPECIAL, Values.BITS,
]  # fmt: skip
_MOVED_VALUES = [Values.WHOLE, Values.BITS, Values.BITS, Values.BITS, Values.MIXED]
_STRIDES = [Strides.CONTIGUOUS] * 4 + list(Strides)

_DRAWN: dict[str, list[Recipe]] = {}


def calls(
    entry: Entry,
    *,
    strided: bool = False,
    negative_strides: bool = False,
    degenerate_shapes: bool = True,
) -> st.SearchStrategy[Call]:
    """Valid calls to an entry's kernel, for a Hypothesis test of your own.

    The options mean what they do on a backend. Raises InputError if opcert cannot test the entry.
    """
    if reason := why_untestable(entry):
        raise InputError(f"{entry.bin_filename}: {reason}")
    space = Space(entry, degenerate_shapes)

    def call(recipe: Recipe, reversal: Reversal | None) -> Call:
        case = build(space, replace(recipe, reversal=reversal))
        return replace(case.call, inputs=tuple(map(_laid_out, case.call.inputs, case.layouts)))

    reversals = st.sampled_from([None, *Reversal] if negative_strides else [None])
    return st.builds(call, recipes(space, strided or negative_strides), reversals)


def _laid_out(array: Array | None, layout: Layout | None) -> Array | None:
    if array is None or layout is None:
        return None if array is None else array.copy()
    return layout.view(layout.buffer(array, gap=0), array)


def recipes(space: Space, strided: bool, salt: int = 0) -> st.SearchStrategy[Recipe]:
    @st.composite
    def recipe(draw: st.DrawFn) -> Recipe:
        def randint(low: int, high: int) -> int:
            count = high - low + 1
            if count <= _BASE:
                number = draw(_DIGITS[count - 1]) if count > 1 else 0
            else:
                number = (randint(0, (count - 1) // _BASE) * _BASE + randint(0, _BASE - 1)) % count
            return low + (number - min(low, 0)) % count if high >= 0 else low + number

        return _recipe(space, strided, salt, randint)

    return recipe()


def _recipe(space: Space, strided: bool, salt: int, randint: RandInt) -> Recipe:
    formed = space.form(_shape(space, randint), sampling(randint))
    values = [Values.ZERO] * len(space.entry.inputs)
    strides = [Strides.CONTIGUOUS] * len(values)
    for i in space.data + space.scalars:
        options = _SCALAR_VALUES if i in space.scalars else _TENSOR_VALUES
        options = _MOVED_VALUES if space.operator.moves else options
        values[i] = options[randint(0, len(options) - 1)]
        if strided and i in space.data:
            strides[i] = _STRIDES[randint(0, len(_STRIDES) - 1)]
    aims = [None, None, *space.operator.aims]
    aim = aims[randint(0, len(aims) - 1)] if space.operator.aims else None
    attrs = space.sample_attrs(randint)
    drawn = randint(0, _BASE - 1)
    recipe = Recipe(formed.shape, formed.chosen, attrs, tuple(values), tuple(strides), aim, drawn)
    # Hypothesis repeats drawn seeds, so the values follow from the whole recipe.
    digest = hashlib.blake2b(f"{salt}{recipe.identity}".encode(), digest_size=8).digest()
    return replace(recipe, seed=int.from_bytes(digest), drawn=True)


def _shape(space: Space, randint: RandInt) -> Shape:
    ranks = list(space.ranks)
    ranks += [rank for rank in ranks if 1 <= rank <= 4]  # the everyday ranks come twice as often
    rank = ranks[randint(0, len(ranks) - 1)]
    shape: list[int] = []
    room = _MOST_ELEMENTS
    for left in reversed(range(rank)):
        # Past the listed sizes come arbitrary ones, and last an empty axis.
        index = randint(0, len(_SIZES) + 4)
        size = _SIZES[index] if index < len(_SIZES) else randint(1, 300)
        if index == len(_SIZES) + 4 and size % 2 and space.empty:
            size = 0
        fits = max(room >> left, 1)  # leaves room for two along each axis to come
        shape.append(size if size <= fits else 1 + size % fits)
        room //= shape[-1] or 1
    turn = randint(0, max(rank - 1, 0))  # or the first axes would always be the long ones
    return (*shape[turn:], *shape[:turn])


def draw_recipes(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    """`count` distinct recipes from Hypothesis. They depend on the arguments alone.

    A recipe holds no dtype, and a draw costs more than a small case does. So entries that differ
    only in name and dtypes share one draw, and the caller gives each its own values.
    """
    tensors = [t and (t.sizes, t.dynamic) for t in (*space.entry.inputs, *space.entry.outputs)]
    domain = id(space.operator), tensors, space.entry.attrs, space.options, space.degenerate
    # A form may ask other questions of another dtype.
    questions = [[chosen.choice for chosen in formed.chosen] for formed in space.ranks.values()]
    # Under shape constraints, which forms are valid may depend on the dtype too.
    constrained = any(tensor.sizes is not None for tensor in space.entry.tensors)
    key = repr((domain, constrained and space.entry.dtypes, questions, strided, number, count))
    if key not in _DRAWN:
        _DRAWN[key] = _draw(space, strided, number, count)
    return _DRAWN[key]


def _draw(space: Space, strided: bool, number: int, count: int) -> list[Recipe]:
    found: dict[int, Recipe] = {}
    # Different draws can make the same recipe, so a further round makes up the number.
    for turn in range(count):
        salt = zlib.crc32(f"{space.entry.op} {number} {turn}".encode())

        @seed(salt)
        @settings(
            max_examples=count - len(found) + count // 8 + 1,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            backend="hypothesis",
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        @given(recipes(space, strided, salt))
        def collect(recipe: Recipe) -> None:
            found[recipe.seed] = recipe

        collect()
        if len(found) >= count:
            break
    return list(found.values())[:count]
