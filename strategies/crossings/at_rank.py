"""The levels that an entry's factors have at one rank. The crossings are written in these."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, combinations
from math import isqrt

from opcert.reference.domain.forms import Values
from opcert.strategies.factors import sizes
from opcert.strategies.factors.contents import FILLER, VIEWS
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Row, at_strength, levels
from opcert.strategies.factors.sizes import GROWING, RANK, Span, size
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.recipe import Strides


def only_if(condition: object) -> Row | list[Row]:
    """As a factor of a crossing, it leaves that with no rows unless the condition holds."""
    return {} if condition else []


class AtRank:
    """The factors that a crossing can name. Each is a list, with a row for each of its levels.

    The plain level comes first, if there is one. A single row is a setting for all of a crossing.
    """

    def __init__(self, table: FactorTable, rank: int) -> None:
        self.table = table
        self.space = table.space
        self.rank = rank
        self.parameters = table.parameters
        self.questions = table.questions(rank)
        self.hints = table.space.operator.hints
        #: Whether the operator's aims are patterns for whole rows, as those of a sum or a sort are.
        self.has_row_patterns = bool(self.hints.filler_aim)
        #: Whether it also needs three axes or more: a matrix product, a convolution, a max pool.
        self.is_contraction = self.has_row_patterns and table.nearest_rank(2) > 2
        #: Whether each result comes from one element of each input, so that no axis is special.
        self.is_per_element = table.moves_data or table.space.operator.meaning.is_pointwise
        #: Whether an input or an output is a list of tensors.
        self.has_lists = any(tensor.dynamic for tensor in self.space.entry.tensors)
        #: Contiguous inputs with no axis of size 0 or 1, on values that show a misplaced element.
        self.filler: Row = table.holding(FILLER) | table.contiguous | {RANK: rank}
        #: Wherever the shape family lists options, the one in daily use.
        self.usual_options = self.questions.usual_options
        #: No input is broadcast. Data movement may still take any path.
        self.full_inputs = self.usual_options if table.moves_data else self.questions.simplest

    # Forms.

    @cached_property
    def paths(self) -> list[Row]:
        """Every path. The simplest is first, or last for data movement, where it only copies."""
        simplest, *others = self.questions.paths
        return [*others, simplest] if self.table.moves_data else [simplest, *others]

    @cached_property
    def busy_paths(self) -> list[Row]:
        """The paths but for one that only copies, on which a costly case would be wasted."""
        last_is_a_copy = self.table.moves_data and self.questions.has_identity_path
        return self.paths[:-1] if last_is_a_copy and len(self.paths) > 1 else self.paths

    @property
    def paths_of_last_three_axes(self) -> list[Row]:
        """The paths that treat all earlier axes as one batch, as the simplest path does."""

        def on_batch_axes(path: Row) -> list[object]:
            return [answer[:-3] for answer in path.values() if isinstance(answer, tuple)]

        simplest, *others = self.questions.paths
        alike = [path for path in others if on_batch_axes(path) == on_batch_axes(simplest)]
        return alike or [simplest]

    @property
    def options(self) -> list[Row]:
        """Each answer to each question that is not about axes, such as a transposition."""
        return list(chain(*self.questions.not_about_axes))

    @property
    def other_options(self) -> list[Row]:
        """The same, without the first answer to each, which is the usual one."""
        return [row for _, *others in self.questions.not_about_axes for row in others]

    @property
    def options_together(self) -> list[Row]:
        """A few rows that between them have all of `options`."""
        return packed(self.options)

    @property
    def paths_and_options(self) -> list[Row]:
        """A few rows that between them have each path and each option."""
        return packed([*self.busy_paths, *self.options])

    @cached_property
    def forms(self) -> list[Row]:
        """A few forms in which each path meets each option, and each option each other.

        Libraries have few special kernels for an operator that takes one element at a time, so that
        gets only two.
        """
        forms = packed(at_strength(2, [self.busy_paths, *self.questions.not_about_axes]))
        return forms[:2] if self.is_per_element else forms

    # Shapes.

    def each_axis(self, *spans: Span) -> list[Row]:
        """Each axis in turn in each of these classes of size."""
        return sizes.each_axis(self.rank, spans)

    @property
    def each_unit_axis(self) -> list[Row]:
        return sizes.each_unit_axis(self.rank)

    @property
    def each_axis_growing(self) -> list[Row]:
        """Each axis in turn passes the total alone."""
        return levels(GROWING, [(axis,) for axis in range(self.rank)])

    @property
    def each_run_growing(self) -> list[Row]:
        """Each run of neighbouring axes in turn passes the total."""
        ends = combinations(range(self.rank + 1), 2)
        return levels(GROWING, [tuple(range(start, stop)) for start, stop in ends])

    def nearly_square(self, total: int) -> Row:
        """A matrix just past the total, a little taller than wide. Other ranks have any shape."""
        row: Row = {sizes.TOTAL: total, GROWING: None}
        if self.rank == 2:
            side = isqrt(total)
            row |= {size(0): Span(side + 9, side + 64), size(1): Span(side + 1, side + 8)}
        return row

    # Contents.

    def holding(self, *classes: Values) -> list[Row]:
        """All inputs hold each of these classes of values in turn."""
        return [self.table.holding(kind) for kind in classes]

    @property
    def if_it_computes(self) -> Row | list[Row]:
        """Data movement needs few cases about values, since its filler has random bits."""
        return only_if(not self.table.moves_data)

    @property
    def classes(self) -> list[Row]:
        return self.holding(*self.table.value_classes)

    @property
    def aims(self) -> list[Row]:
        return [self.table.holding(FILLER, aim) for aim in self.hints.aims]

    @property
    def other_aims(self) -> list[Row]:
        """The aims other than the filler, which all the cases about shapes have already."""
        names = [aim for aim in self.hints.aims if aim != self.hints.filler_aim]
        return [self.table.holding(FILLER, aim) for aim in names]

    def views(self, kinds: Sequence[Strides] = VIEWS) -> list[Row]:
        """All inputs are views of each kind in turn. None, unless the backend takes views."""
        inputs = self.space.data + self.space.scalars
        return [self.table.viewed_as(kind, inputs) for kind in kinds if self.table.strided]
