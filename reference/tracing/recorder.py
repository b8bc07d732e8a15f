"""Runs a PyTorch function on the CPU, and records each ATen operator that it calls.

Each call becomes one of these:

    an operator with a rule, or with no float result  a node for each result
    a float operator with no rule                     the steps of PyTorch's decomposition of it
    a view                                            no node yet: `Memory` adds one when it is read
    a write in place                                  the out-of-place operator, and then a write
    a random operator, or any other                   an OPAQUE node, which has no bounds

Throughout, `func` is an ATen overload, such as aten.add.Tensor, and `named` has all of its
arguments by name. An *outline* is a graph that is recorded without values (see outlines.py).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import prod
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tag
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from opcert.backends.torch.internals import (
    EagerDispatchMode,
    decomposition_of,
    is_composite,
    schema_of,
    without_dispatch_modes,
    without_function_modes,
)
from opcert.backends.torch.tensors import has_numpy_dtype
from opcert.reference.tracing.graph import (
    CONSTANT,
    INPUT,
    OPAQUE,
    UNSET,
    VIEW,
    CannotFollow,
    Graph,
    Node,
)
from opcert.reference.tracing.memory import Memory
from opcert.reference.tracing.outlines import outlined
from opcert.reference.tracing.patches import refusing_patched_functions
from opcert.reference.tracing.rules import has_rule
from opcert.reference.tracing.threads import one_thread_if_small

aten = torch.ops.aten
_T = TypeVar("_T")

#: These operators make a tensor whose values depend on no other tensor's.
_FILLED = {"arange", "eye", "scalar_tensor", "zero", "lift_fresh_copy", "zeros", "ones", "full"}
_FILLED |= {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
#: These make one whose values are not set.
_EMPTY = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
#: PyTorch does not tag these as pointwise.
_POINTWISE = {"_to_copy", "copy", "gelu", "elu", "leaky_relu", "hardswish", "_prelu_kernel"}
#: Through these methods of a tensor, values leave PyTorch.
_EXPORTS = {"numpy", "__array__", "__dlpack__", "data_ptr"}


def record(
    function: Callable[[Sequence[torch.Tensor]], Sequence[torch.Tensor]],
    inputs: Sequence[torch.Tensor],
    unchanged: Collection[int] = (),
    in_outline: bool = False,
) -> Graph:
    """Calls `function(inputs)`, and returns the graph of its steps.

    The function may write to its inputs, except to those at the `unchanged` positions. With
    `in_outline`, the inputs need no values, and the function may not look at any. Raises
    CannotFollow, or whatever the function raises.
    """
    recorder = _Recorder(inputs, in_outline)
    with recorder.recording():
        outputs = function(inputs)
    if any(recorder.has_changed(i, inputs[i]) for i in unchanged):
        raise CannotFollow("a write to an input that it makes only for some sizes or values")
    nodes = list(map(recorder.memory.read, outputs))
    return Graph(recorder.memory.nodes, nodes, recorder.reads_values)


class Accesses(NamedTuple):
    #: The positions of the inputs that a function writes to.
    changed: list[int]
    #: Whether it reads a `Parameter` that is none of its inputs.
    reads_parameters: bool


def accesses_of(
    function: Callable[[], Sequence[torch.Tensor]], inputs: Sequence[torch.Tensor]
) -> Accesses:
    """Calls a function, and reports which inputs it writes to and whether it reads parameters.

    `function` must return the input tensors as they are after the call, in the same order.

    Writes are found by recording. A tensor's version counter would miss a write through `.data`,
    and a comparison of values would miss a write that leaves them the same.
    """
    recorder = _Recorder(inputs)
    with recorder.recording():
        afterwards = function()
    changed = [i for i, tensor in enumerate(afterwards) if recorder.has_changed(i, tensor)]
    return Accesses(changed, recorder.reads_parameters)


class _Recorder(EagerDispatchMode):  # type: ignore[no-untyped-call]
    """A dispatch mode: PyTorch hands it each ATen call, which it runs and adds to `memory`."""

    def __init__(self, inputs: Sequence[torch.Tensor], in_outline: bool = False) -> None:
        super().__init__()
        self.in_outline = in_outline
        self.memory = Memory()
        #: Whether the inputs' values decide a shape or a branch, and so which steps are made.
        self.reads_values = False
        #: Whether a step read a `Parameter`. A module is called with plain tensors in place of its
        #: own parameters, so any `Parameter` comes from outside the inputs.
        self.reads_parameters = False
        #: The operators whose decompositions are running.
        self._decomposing: list[Any] = []
        self._inputs = [self.memory.node(INPUT, {"position": i}, x) for i, x in enumerate(inputs)]
        for tensor, node in zip(inputs, self._inputs, strict=True):
            self.memory.hold(tensor, node)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Records every ATen call inside. Attention runs as its plain formula, step by step."""
        with (
            one_thread_if_small(sum(prod(node.shape) for node in self._inputs)),
            sdpa_kernel(SDPBackend.MATH),
            refusing_patched_functions(),
            _ExportWatch(self),
            self,
        ):
            yield

    def has_changed(self, position: int, tensor: torch.Tensor) -> bool:
        """Whether the tensor no longer has the original values of the input at this position."""
        return self.memory.read(tensor) is not self._inputs[position]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """PyTorch calls this for each ATen operator. `with self` records nested calls too."""
        kwargs = kwargs or {}
        if func is aten.lift_fresh.default:  # the function has just made it, from Python's numbers
            self.memory.hold(args[0], self.memory.constant(args[0]))
        if any(isinstance(x, torch.nn.Parameter) for arg in args for x in _as_sequence(arg)):
            self.reads_parameters = True
        if func is torch.ops.prims.convert_element_type.default:  # in some decompositions
            with self:
                return args[0].to(args[1], copy=True)
        if _only_aliases(func):
            if is_composite(func):
                with self:  # `to`, `reshape` and the like may copy, and the copy is a step
                    return func.decompose(*args, **kwargs)
            return func(*args, **kwargs)
        named = _by_name(func, args, kwargs)
        with without_function_modes():
            if func is aten.native_batch_norm.default and named["training"]:
                named = self._with_statistics_updated(named)
            return self._in_place(func, named) if _written_by(func) else self._step(func, named)

    def _step(self, func: Any, named: dict[str, Any]) -> Any:
        """Run an operator that writes to none of its arguments, and add a node for each result."""
        name = _name(func)
        pointwise = _is_pointwise(func)
        if name in _FILLED or name in _EMPTY:
            args, result = {}, _run(func, named)
        else:
            for tensor in _arguments_read(func, named):
                self.note_read(tensor, f"aten.{name}")
            args = {key: _each_tensor(self.memory.read, value) for key, value in named.items()}
            result = self._result(func, named, args)
        tensors = {k: x for k, x in enumerate(_as_sequence(result)) if isinstance(x, torch.Tensor)}
        for tensor in tensors.values():
            if not has_numpy_dtype(tensor.dtype):
                raise CannotFollow(f"aten.{name}, which gives {tensor.dtype}")
        if name in _FILLED or name in _EMPTY:
            self._hold_new(result, is_empty=name in _EMPTY)
            return result
        # A float result needs a rule, or else a decomposition into operators that have rules.
        why_opaque = None
        if _is_random(func):
            why_opaque = f"aten.{name}, which is random"
        elif not has_rule(func) and any(x.is_floating_point() for x in tensors.values()):
            decomposed = self._decomposed(func, named)
            if decomposed is not NotImplemented:
                return decomposed
            why_opaque = str(func)
        op = name
        if why_opaque:
            op = OPAQUE
            args = {"why": why_opaque} | args
        for k, tensor in tensors.items():
            node = self.memory.node(op, args, tensor, function=func, output=k, pointwise=pointwise)
            self.memory.hold(tensor, node)
        return result

    def _result(self, func: Any, named: dict[str, Any], args: dict[str, Any]) -> Any:
        """Runs the operator. In an outline, a result that depends on the inputs gets no values.

        `args` are the `named` arguments, with a node in place of each tensor.
        """
        if not (self.in_outline and any(x.depends_on_inputs for x in _among(args, Node))):
            return _run(func, named)

        def run(stand_in: Callable[[torch.Tensor], torch.Tensor]) -> Any:
            stand_ins = {key: _each_tensor(stand_in, value) for key, value in named.items()}
            is_meta = any(x.is_meta for x in _among(stand_ins, torch.Tensor))
            return func(**stand_ins) if is_meta else _run(func, stand_ins)

        return outlined(_name(func), _is_pointwise(func), _among(named, torch.Tensor), run)

    def _hold_new(self, tensor: torch.Tensor, is_empty: bool) -> None:
        """Adds a node for a new tensor: UNSET for uninitialised floats, and otherwise CONSTANT."""
        if is_empty:
            tensor.zero_()  # so that what was in the memory cannot decide any step
        if is_empty and tensor.is_floating_point():
            self.memory.hold(tensor, self.memory.node(UNSET, {}, tensor))
        else:
            self.memory.hold(tensor, self.memory.constant(tensor))

    def _with_statistics_updated(self, named: dict[str, Any]) -> dict[str, Any]:
        """Records batch norm's update of its running statistics, as separate steps.

        Its schema does not declare that write. Returns the arguments without the statistics, so
        that they are not updated twice.
        """
        x, momentum = named["input"], named["momentum"]
        if named["running_mean"] is not None and x.numel():
            with self:
                wide = x.to(named["running_mean"].dtype)
                variance, mean = torch.var_mean(wide, [0, *range(2, x.ndim)], correction=1)
                for old, new in ((named["running_mean"], mean), (named["running_var"], variance)):
                    old.data.copy_(momentum * new + (1 - momentum) * old)
        return named | {"running_mean": None, "running_var": None}

    def _decomposed(self, func: Any, named: dict[str, Any]) -> Any:
        """The result, recorded as the operators that PyTorch defines it by, or NotImplemented."""
        # A decomposition may lead back to the same operator, which would recurse for ever.
        if func in self._decomposing:
            return NotImplemented
        keyword_only = {a.name for a in schema_of(func).arguments if a.kwarg_only}
        args = [
            _each_tensor(torch.Tensor.cpu, v) for k, v in named.items() if k not in keyword_only
        ]
        kwargs = {k: v for k, v in named.items() if k in keyword_only}
        self._decomposing.append(func)
        try:
            with self:
                return decomposition_of(func)(*args, **kwargs)
        finally:
            self._decomposing.pop()

    def _in_place(self, func: Any, named: dict[str, Any]) -> Any:
        """Runs an operator that writes to an argument, as its out-of-place form and then a copy.

        For example, x.add_(y) is recorded as x.copy_(x.add(y)). If the operator has no such form,
        the tensors that it writes become OPAQUE.
        """
        targets = [named[name] for name in _written_by(func)]
        out_of_place = _out_of_place(func)
        if out_of_place is None or not isinstance(targets[0], torch.Tensor):
            why = f"aten.{_name(func)}"
            if _is_random(func):
                why += ", which is random"
            _each_tensor(lambda x: self._write_opaque(x, why), targets)
            return func(**named)
        (target,) = targets
        result = self._step(
            out_of_place, {a.name: named[a.name] for a in schema_of(out_of_place).arguments}
        )
        if result.dtype != target.dtype:
            result = self._step(aten._to_copy.default, {"self": result, "dtype": target.dtype})
        if result.shape != target.shape:
            func(**named)  # which resizes an `out`, or else raises
        node = self.memory.read(result)
        self.memory.write(target, node)
        return target if self.in_outline and node.depends_on_inputs else target.copy_(result)

    def _write_opaque(self, tensor: torch.Tensor, why: str) -> None:
        self.memory.write(tensor, self.memory.node(OPAQUE, {"why": why}, tensor))

    def note_read(self, tensor: torch.Tensor, how: str) -> None:
        """Notes that a tensor's values are about to decide a shape, or to become Python numbers.

        Raises CannotFollow if they come from the inputs and are missing (in an outline) or inexact.
        `how` names the operation for that message.
        """
        node = self.memory.read(tensor)
        if node.depends_on_inputs:
            self.reads_values = True
            if self.in_outline:
                raise CannotFollow(f"{how} in an outline, which has no values")
            if _is_rounded(node):
                raise CannotFollow(f"{how} of a computed float, which would lose its bounds")


class _ExportWatch(TorchFunctionMode):
    """Catches reads of a tensor's values that call no ATen operator, such as `x.numpy()`."""

    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        # PyTorch's one_hot reads the indices to validate them, which would count as a read of
        # values. So it is recorded as a comparison with arange instead.
        if name == "one_hot" and _has_number_of_classes(*args, **kwargs):
            with without_dispatch_modes():  # this call validates, and is not recorded
                indices = args[0].new_zeros(1) if self._recorder.in_outline else args[0]
                count = func(indices, *args[1:], **kwargs).shape[-1]
            return (args[0][..., None] == torch.arange(count)).long()
        if name == "tolist" or name in _EXPORTS:
            with without_dispatch_modes():
                if name in _EXPORTS and self._recorder.memory.read(args[0]).depends_on_inputs:
                    raise CannotFollow(f"Tensor.{name}, which takes values out of PyTorch")
                self._recorder.note_read(args[0], f"Tensor.{name}")
        return func(*args, **kwargs)


def _has_number_of_classes(*args: Any, **kwargs: Any) -> bool:
    """Whether a call of `one_hot` gives `num_classes`. Otherwise the indices decide the shape."""
    after_indices = [*args, *kwargs.values()][1:]
    return after_indices not in ([], [-1])


def _run(func: Any, named: dict[str, Any]) -> Any:
    """Run an operator on the CPU, wherever the function keeps its constants."""
    named = {key: _each_tensor(torch.Tensor.cpu, value) for key, value in named.items()}
    if named.get("device") is not None:
        named["device"] = torch.device("cpu")
    if func is aten.convolution.default and named["input"].dtype == named["weight"].dtype:
        # oneDNN compiles for each shape, and crashes on a few. It is not used for float64.
        wide = {key: _each_tensor(torch.Tensor.double, value) for key, value in named.items()}
        return func(**wide).to(named["input"].dtype)
    return func(**named)


def _is_rounded(node: Node) -> bool:
    """Whether the node depends on any computed float, whose value may differ between kernels."""
    ancestors = [node]
    for step in ancestors:
        ancestors += [operand for operand in step.operands if operand not in ancestors]
    computed = (step for step in ancestors if step.op not in (INPUT, CONSTANT, VIEW))
    return any(step.dtype.kind not in "biu" for step in computed)


def _arguments_read(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    """The arguments whose values decide the shape of the result, or become Python numbers."""
    if func is aten.index.Tensor:
        return [i for i in named["indices"] if i is not None and i.dtype == torch.bool]
    if func is aten.masked_select.default:
        return [named["mask"]]
    if Tag.data_dependent_output in func.tags or Tag.dynamic_output_shape in func.tags:
        return [value for value in named.values() if isinstance(value, torch.Tensor)]
    return []


def _as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _among(arguments: dict[str, Any], kind: type[_T]) -> list[_T]:
    """The arguments of one type, also inside lists."""
    return [x for value in arguments.values() for x in _as_sequence(value) if isinstance(x, kind)]


def _each_tensor(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """An argument with `function` applied to each tensor in it, also inside lists."""
    if isinstance(value, list | tuple):
        return [_each_tensor(function, item) for item in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def _by_name(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument of a call by its name in the schema, with defaults for the omitted ones."""
    defaults = _defaults(func)
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


@cache
def _defaults(func: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in schema_of(func).arguments}


@cache
def _name(func: Any) -> str:
    return str(schema_of(func).name).partition("::")[2]


@cache
def _is_pointwise(func: Any) -> bool:
    return Tag.pointwise in func.tags or _name(func) in _POINTWISE


@cache
def _is_random(func: Any) -> bool:
    return Tag.nondeterministic_seeded in func.tags


@cache
def _only_aliases(func: Any) -> bool:
    """Whether the operator only gives another view of memory, and computes nothing."""
    return bool(func.is_view or Tag.inplace_view in func.tags or func is aten._unsafe_view.default)


@cache
def _written_by(func: Any) -> list[str]:
    """The names of the arguments that an operator writes to."""
    return [a.name for a in schema_of(func).arguments if a.alias_info and a.alias_info.is_write]


@cache
def _out_of_place(func: Any) -> Any:
    """The overload that returns what this one writes, as add does for add_. None if it has none."""

    def parameters(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in schema_of(overload).arguments if not a.is_out]

    packet = getattr(aten, _name(func).removesuffix("_"), None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    same = (o for o in overloads if parameters(o) == parameters(func) and not _written_by(o))
    return next(same, None) if len(_written_by(func)) == 1 else None
