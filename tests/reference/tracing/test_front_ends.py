"""`opcert run` and `opcert check` accept the same results for the same operator.

Each built-in operator's mapping in the torch backend is traced, as a reference function would be.
On generated cases, the bounds from that trace must equal those of the operator's declaration.
`DIFFERENCES` lists where they need not, and why.
"""

from collections.abc import Callable
from enum import IntEnum
from math import prod
from typing import NamedTuple

import numpy as np
import pytest
import torch
from traced import bounds_of, graph_of

from opcert.backends import Unsupported
from opcert.backends.mapping import wanted
from opcert.backends.torch.backend import apply
from opcert.backends.torch.operators import OPERATORS, foreach
from opcert.backends.torch.tensors import to_tensor, torch_dtype
from opcert.reference.arithmetic.subsets import Subset
from opcert.reference.catalogue import catalogue
from opcert.reference.evaluation import STANDARD
from opcert.reference.tracing.graph import COPIES, CannotFollow
from opcert.specs.dtypes import is_float
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

MOST_ELEMENTS = 2048


class Agreement(IntEnum):
    NONE = 0
    #: At each element, one of the two accepts the exact result of the other.
    ON_VALUES = 1
    #: The trace also accepts all that the declaration does, so what passes `run` passes `check`.
    TRACE_IS_WIDER = 2
    EQUAL = 3


def always(call, steps):
    return True


def in_several_steps(call, steps):
    return steps > 1


def in_16_bits(call, steps):
    return any(x.itemsize == 2 for x in floats_of(call))


def with_nonfinite_inputs(call, steps):
    return not all(np.isfinite(x).all() for x in floats_of(call))


def with_huge_inputs(call, steps):
    return any((abs(x.astype(float)) > 1e30).any() for x in floats_of(call))


def with_the_least_integer(call, steps):
    return any((x == np.iinfo(x.dtype).min).any() for x in call.inputs)


def with_a_base(call, steps):
    return call.attrs["base"] != -1


def without_gamma(call, steps):
    return call.inputs[2] is None


def with_hf32(call, steps):
    return call.attrs["enable_hf32"] or call.attrs.get("opImplMode") == 0x40


def floats_of(call):
    return [x for x in call.inputs if x is not None and is_float(x.dtype)]


class Difference(NamedTuple):
    why: str
    ops: str
    agreement: Agreement
    #: Given a call and the number of ATen operators behind an output. Elsewhere all is equal.
    applies: Callable = always


DIFFERENCES = [
    Difference(
        "The mapping, or PyTorch's decomposition of it, is several operators. The trace lets each "
        "round, and the declaration admits other formulas than this one",
        """Addcdiv Addr AddLayerNorm AddRmsNorm AddRmsNormQuant AddRmsNormQuantV2 Attention
        BatchNormV3 Cumsum DynamicQuant Exp FastGelu ForeachAddcdivList ForeachAddcdivScalar
        ForeachAddcdivScalarList GeGluGradV2 GeGluV2 GemmaRmsNorm GLU GLUGrad HardSigmoid
        HardSigmoidGrad HardSwishGrad LayerNormV3 LeakyReluGrad Log LogSoftmaxGrad MishGrad
        QuantBatchMatmulV3 RmsNorm RmsNormGrad RmsNormQuantV2 RmsNormQuantV3 Round
        ScaledMaskedSoftmaxV2 SigmoidGrad Sinc SoftplusGrad SwiGlu SwiGluGrad Swish SwishGrad""",
        Agreement.ON_VALUES,
        in_several_steps,
    ),
    Difference(
        "It is several operators, and the trace lets each round",
        """Addcmul AddN AscendQuantV2 AvgPoolV2 Conv3DV2 FastGeluGrad ForeachAddcmulScalar
        ForeachAddcmulScalarList LayerNormGradV3 Quantize RotaryEmbedding SquaredDifference
        Xlogy""",
        Agreement.TRACE_IS_WIDER,
        in_several_steps,
    ),
    Difference(
        "PyTorch may round a number or a wider operand to the result's dtype, and CANN may not",
        """Adds Axpy EluGradV2 ForeachDivScalarList ForeachMulScalar ForeachMulScalarList
        LayerNormGradV3 LeakyRelu Muls""",
        Agreement.TRACE_IS_WIDER,
        in_16_bits,
    ),
    Difference(
        "The same, and CANN's batch norm rounds nothing to 16 bits before its result",
        "BatchNormV3 GemmV3",
        Agreement.ON_VALUES,
        in_16_bits,
    ),
    Difference(
        "The mapping multiplies by a factor of 1, which may round",
        "EluGrad",
        Agreement.TRACE_IS_WIDER,
    ),
    Difference("The same", "LayerNormV4", Agreement.TRACE_IS_WIDER, without_gamma),
    Difference(
        "A view of the result merges its intervals, so a sum that may overflow both ways is open",
        "ReduceMean ReduceSum",
        Agreement.TRACE_IS_WIDER,
        with_huge_inputs,
    ),
    Difference(
        "PyTorch defines what 0·∞ and the sign of a NaN give here, and CANN does not",
        "GemmV3 HardSwishGradV2 ReluGrad Signbit",
        Agreement.ON_VALUES,
        with_nonfinite_inputs,
    ),
    Difference(
        "HF32 is a permission, which the mapping does not pass on",
        "BatchMatMulV3 Conv2DV2 Conv3DV2 GemmV3 MatMulV3 TransposeBatchMatMul",
        Agreement.ON_VALUES,
        with_hf32,
    ),
    Difference(
        "CANN's kernel learns the base as it runs, and may divide two logarithms",
        "Log",
        Agreement.ON_VALUES,
        with_a_base,
    ),
    Difference(
        "PyTorch turns a constant exponent such as 2 or 1/2 into a product or a root",
        "ForeachPowScalar ForeachPowScalarList",
        Agreement.ON_VALUES,
    ),
    Difference("CANN's alpha is 1/6 rounded to float32", "HardSigmoid", Agreement.ON_VALUES),
    Difference("PyTorch's is x itself past a threshold", "Softplus", Agreement.ON_VALUES),
    Difference("CANN's narrow integers may saturate", "ForeachMulList", Agreement.ON_VALUES),
    Difference(
        "The declarations admit fused forms of the loss, and leave some outputs undefined",
        "CrossEntropyLoss NLLLoss",
        Agreement.ON_VALUES,
    ),
    Difference(
        "A declaration lets each atomic addition round to 16 bits, and takes any one of several "
        "writes. The trace bounds the additions as a contraction, and leaves such writes open",
        "InplaceIndexAdd ScatterAdd ScatterElementsV2 ScatterNdUpdate",
        Agreement.ON_VALUES,
    ),
    Difference(
        "A declaration checks that the indices are a right order, and the trace gives each a range",
        "Sort TopKV2",
        Agreement.ON_VALUES,
    ),
    Difference(
        "Integers are traced by running PyTorch, whose gcd is wrongly negative here",
        "Gcd",
        Agreement.NONE,
        with_the_least_integer,
    ),
]

#: PyTorch has no decomposition of these, and opcert no rule, so `check` refuses them.
NOT_FOLLOWED = "Atan2 Mod TruncateMod FloorMod ApplyAdamWV2 ForeachNonFiniteCheckAndUnscale"


def one_tensor_at_a_time(name, *arguments, **keywords):
    """In place of `torch._foreach_NAME`, which `check` does not follow."""
    count = len(next(argument for argument in arguments if isinstance(argument, list)))
    results = []
    for k in range(count):
        operands = [x[k] if isinstance(x, list) else x for x in arguments]
        if name in ("addcmul", "addcdiv"):
            keywords = {"value": operands.pop()}
        if name in ("maximum", "minimum") and not isinstance(operands[1], torch.Tensor):
            operands[1] = torch.tensor(operands[1], dtype=operands[0].dtype)
        results.append(getattr(torch.ops.aten, name)(*operands, **keywords))
    return results


@pytest.fixture(autouse=True)
def without_foreach(monkeypatch):
    monkeypatch.setattr(foreach, "foreach", one_tensor_at_a_time)


def spaces_of(op):
    """An entry in float32 and one in a 16-bit float, as far as the catalogue has them."""
    entries = [entry for entry in ENTRIES if entry.op == op]
    by_width = {}
    for entry in entries:
        floats = [name for name in entry.dtypes if name in ("float32", "float16", "bfloat16")]
        if floats:
            by_width.setdefault(floats[0] == "float32", entry)
    return [Space(entry) for entry in by_width.values() or entries[:1]]


def cases_of(space, count):
    """About this many of the cases of `smoke`, from its largest to its smallest."""
    recipes = recipes_for(space, Level.SMOKE, max_elements=MOST_ELEMENTS)
    recipes.sort(key=lambda recipe: -prod(recipe.shape))
    return [build(space, recipe) for recipe in recipes[:: max(len(recipes) // count, 1)]]


def recorded(call):
    """The graph of a call's mapping, and the arrays that are its inputs."""
    mapped, arrays = OPERATORS[call.op], []
    mapped.arguments(call, arrays.append)

    def function(*tensors):
        remaining = iter(tensors)
        arguments = mapped.arguments(call, lambda array: next(remaining))
        return wanted(call, apply(mapped, arguments, mapped.keywords(call, torch_dtype)))

    return graph_of(function, list(map(to_tensor, arrays))), arrays


def steps_to(node):
    """The operators that compute a node. A cast counts if it rounds what another has computed."""
    steps = set().union(*map(steps_to, node.operands))
    is_step = bool(steps) if node.op == "_to_copy" else node.op not in COPIES
    return steps | {node} if node.operands and is_step else steps


def extremes(accepted):
    """Whole outputs that hold each end of each accepted interval, and the elements left open."""
    select = Subset(accepted.shape, np.arange(prod(accepted.shape)))
    intervals = accepted.intervals(select) if hasattr(accepted, "intervals") else []
    ends = [np.broadcast_to(end, select.gathered) for pair in intervals for end in pair]
    is_open = select.open.reshape(accepted.shape)
    if accepted.open is not None:
        is_open = is_open | accepted.open
    return [end.astype(accepted.dtype).reshape(accepted.shape) for end in ends], is_open


def disagreements(declared, trace, outputs, position):
    """Yields each agreement that is broken at one of the outputs, with how it is broken."""
    assert (declared.shape, declared.dtype) == (trace.shape, trace.dtype)
    declared_ends, declared_open = extremes(declared)
    trace_ends, trace_open = extremes(trace)
    is_judged = np.ravel(~declared_open & ~trace_open)

    def rejected(accepted, candidate):
        got = np.array(candidate, order="C")
        together = [*outputs[:position], got, *outputs[position + 1 :]]
        wrong = accepted.compare(got, together).wrong
        return set(wrong[is_judged[wrong]])

    if rejected(declared, trace.values) & rejected(trace, declared.values):
        yield Agreement.ON_VALUES, "the exact results differ"
    if any(rejected(trace, end) for end in [declared.values, *declared_ends]):
        yield Agreement.TRACE_IS_WIDER, "the declaration accepts more"
    if np.any(declared_open & ~trace_open):
        yield Agreement.TRACE_IS_WIDER, "the declaration leaves more open"
    if any(rejected(declared, end) for end in [trace.values, *trace_ends]):
        yield Agreement.EQUAL, "the trace accepts more"
    if np.any(trace_open & ~declared_open):
        yield Agreement.EQUAL, "the trace leaves more open"


def required_agreement(call, steps):
    listed = [d for d in DIFFERENCES if call.op in d.ops.split() and d.applies(call, steps)]
    return min((difference.agreement for difference in listed), default=Agreement.EQUAL)


def unlisted_differences(case, graph, arrays):
    traces = bounds_of(graph, arrays, STANDARD.precision(case.call.entry))
    outputs = [trace.values for trace in traces]
    for k, (declared, trace) in enumerate(zip(case.expected, traces, strict=True)):
        required = required_agreement(case.call, len(steps_to(graph.outputs[k])))
        if prod(declared.shape):
            for agreement, how in disagreements(declared, trace, outputs, k):
                if agreement <= required:
                    yield f"output {k}: {how}"


def check_agreement(op, count):
    for space in spaces_of(op):
        cases, compared = cases_of(space, count), 0
        for case in cases:
            if case.call.attrs.get("sorted") is False:
                continue  # `check` refuses a topk whose results may be in any order
            try:
                graph, arrays = recorded(case.call)
            except (Unsupported, RuntimeError):
                continue  # PyTorch refuses some calls, such as one with an alpha past float16
            assert list(unlisted_differences(case, graph, arrays)) == [], case.recipe
            compared += 1
        assert compared >= len(cases) / 4


ENTRIES = catalogue().entries
FOLLOWED = sorted({entry.op for entry in ENTRIES} - set(NOT_FOLLOWED.split()))


@pytest.mark.parametrize("op", FOLLOWED)
def test_the_trace_of_its_mapping_has_the_bounds_of_an_operator(op):
    check_agreement(op, count=10)


@pytest.mark.slow
@pytest.mark.parametrize("op", FOLLOWED)
def test_the_bounds_agree_on_more_cases(op):
    check_agreement(op, count=40)


@pytest.mark.parametrize("op", NOT_FOLLOWED.split())
def test_an_operator_is_left_out_only_if_it_cannot_be_traced(op):
    with pytest.raises(CannotFollow):
        recorded(cases_of(spaces_of(op)[0], 1)[0].call)


def test_the_list_of_differences_names_only_operators_that_are_compared():
    assert {op for difference in DIFFERENCES for op in difference.ops.split()} <= set(FOLLOWED)
