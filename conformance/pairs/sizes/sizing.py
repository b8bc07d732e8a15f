"""Which sizes a pair's cases have, what they cost, and how the very large ones are judged."""

from dataclasses import dataclass

from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.capacity import Capacity
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.conformance.pairs.sizes.family import PairFamily
from opcert.conformance.pairs.sizes.independence import TracedIndependence
from opcert.conformance.pairs.sizes.sampling import Sampler
from opcert.reference.tracing.graph import Graph

#: The most that a generated case costs, in elements.
LARGEST_CASE = 1 << 22
#: --max-elements raises that limit to this many times its value.
_COST_PER_ELEMENT = 4
#: A stated case that costs more than this many times the limit is judged on a sample.
_WHOLE_CASES = 4
#: Costs are estimated from the reference's steps at small sizes. If a stated case is over the
#: limit, they are estimated again from sizes this many times larger, which is more accurate.
_REACH_OF_LARGE_CASES = 8


@dataclass(frozen=True)
class Sizing:
    """The parts that decide a pair's sizes. `__init__.py` says what each is for."""

    cost: Cost
    family: PairFamily
    independence: TracedIndependence
    sampler: Sampler
    capacity: Capacity

    @classmethod
    def of(
        cls,
        reference: Reference,
        signature: Signature,
        graph: Graph | None,
        max_elements: int | None,
    ) -> "Sizing":
        """Builds the parts for one reference.

        `signature` has the user's limits. `graph` has the reference's steps at its first sizes, or
        is None if they cannot be recorded. `max_elements` is --max-elements, or None.
        """
        limit = max(LARGEST_CASE, _COST_PER_ELEMENT * (max_elements or 0))
        cost = Cost(reference, graph)
        family = PairFamily(reference, signature, cost, limit)
        cost_of_stated = cost
        if any(cost(family.point_of(shape)) > limit for shape in family.stated):
            cost_of_stated = Cost(reference, graph, _REACH_OF_LARGE_CASES)
        independence = TracedIndependence(reference)
        sampler = Sampler(reference, independence, cost_of_stated, _WHOLE_CASES * limit)
        capacity = Capacity(reference, family, cost_of_stated, sampler)
        return cls(cost, family, independence, sampler, capacity)

    def why_untestable(self, dtype: str) -> str | None:
        """Why even the smallest case is too large to be judged, if it is."""
        if self.family.least_cost <= LARGEST_CASE:
            return None
        reason = self.capacity.why_too_large(self.family.least_shape, dtype, is_interpreted=False)
        return f"its smallest case cannot be judged: {reason}" if reason else None
