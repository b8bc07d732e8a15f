"""Running a PyTorch function on the CPU, and recording each ATen operator that it calls."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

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
from opcert.reference.tracing.patches import own_functions_only
from opcert.reference.tracing.rules import has_rule

aten, Tag = torch.ops.aten, torch.Tag

#: Their results depend on no tensor's values.
_FILLED = {"arange", "eye", "scalar_tensor", "zero", "lift_fresh_copy"}
_FILLED |= {
    form.format(w) for w in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}")
}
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
#: Through these, values leave PyTorch.
_EXITS = {"numpy", "__array__", "__dlpack__", "data_ptr"}


def record(
    function: Callable[[Sequence[torch.Tensor]], Sequence[torch.Tensor]],
    inputs: Sequence[torch.Tensor],
    steady: Collection[int] = (),
) -> Graph:
    """The function may change the inputs, but for those at the `steady` positions.

    Raises CannotFollow, or whatever the function raises.
    """
    recorder = _Recorder(inputs)
    with recorder.recording():
        outputs = function(inputs)
    if any(recorder.has_changed(i, inputs[i]) for i in steady):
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
    """The function returns what stands in the places of its inputs afterwards.

    A tensor's version would not show a write through `data`, nor its values one that does nothing.
    """
    recorder = _Recorder(inputs)
    with recorder.recording():
        afterwards = function()
    changed = [i for i, tensor in enumerate(afterwards) if recorder.has_changed(i, tensor)]
    return Accesses(changed, recorder.reads_parameters)


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.memory, self.reads_values = Memory(), False
        #: A module is called with plain tensors in place of its own, so these are another's.
        self.reads_parameters = False
        self._decomposing: list[Any] = []
        self._inputs = [self.memory.node(INPUT, {"position": i}, x) for i, x in enumerate(inputs)]
        for tensor, node in zip(inputs, self._inputs, strict=True):
            self.memory.hold(tensor, node)

    @contextmanager
    def recording(self) -> Iterator[None]:
        if torch.__version__ < "2.10":
            import_module("torch._dynamo")  # some operators import it, which fails in a recording
        with sdpa_kernel(SDPBackend.MATH), own_functions_only(), _Exits(self), self:
            yield

    def has_changed(self, position: int, tensor: torch.Tensor) -> bool:
        return self.memory.read(tensor) is not self._inputs[position]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else PyTorch imports its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is aten.lift_fresh.default:  # the function has just made it, from Python's numbers
            self.memory.hold(args[0], self.memory.constant(args[0]))
        operands = (x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg]))
        self.reads_parameters |= any(isinstance(x, torch.nn.Parameter) for x in operands)
        if _only_aliases(func):
            if func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                with self:  # `to`, `reshape` and the like may copy, and the copy is a step
                    return func.decompose(*args, **(kwargs or {}))
            return func(*args, **(kwargs or {}))
        named = _by_name(func, args, kwargs or {})
        with torch._C.DisableTorchFunction():
            if func is aten.native_batch_norm.default and named["training"]:
                named = self._with_statistics_updated(named)
            return self._in_place(func, named) if _written_by(func) else self._step(func, named)

    def _step(self, func: Any, named: dict[str, Any]) -> Any:
        name, memory = _name(func), self.memory
        result = _run(func, named)
        results = result if isinstance(result, list | tuple) else [result]
        tensors = {k: item for k, item in enumerate(results) if isinstance(item, torch.Tensor)}
        if odd := [
            tensor.dtype for tensor in tensors.values() if not has_numpy_dtype(tensor.dtype)
        ]:
            raise CannotFollow(f"aten.{name}, which gives {odd[0]}")
        if name in _FILLED or name in _EMPTY:
            is_set = name in _FILLED or not result.is_floating_point()
            result = result if name in _FILLED else result.zero_()
            memory.hold(
                result, memory.constant(result) if is_set else memory.node(UNSET, {}, result)
            )
            return result
        for tensor in _deciding(func, named):
            self.note_read(tensor, f"aten.{name}")
        why = None
        if Tag.nondeterministic_seeded in func.tags:
            why = f"aten.{name}, which is random"
        elif not has_rule(func) and any(t.is_floating_point() for t in tensors.values()):
            if (decomposed := self._decomposed(func, named)) is not NotImplemented:
                return decomposed
            why = str(func)
        args = {key: _each_tensor(memory.read, value) for key, value in named.items()}
        pointwise = Tag.pointwise in func.tags or name in _POINTWISE
        op, args = (OPAQUE, {"why": why} | args) if why else (name, args)
        for k, tensor in tensors.items():
            node = memory.node(op, args, tensor, function=func, output=k, pointwise=pointwise)
            memory.hold(tensor, node)
        return result

    def _with_statistics_updated(self, named: dict[str, Any]) -> dict[str, Any]:
        """Batch norm writes to its running statistics, though its schema does not say so."""
        x, momentum = named["input"], named["momentum"]
        if named["running_mean"] is not None and x.numel():
            with self:
                wide = x.to(named["running_mean"].dtype)
                variance, mean = torch.var_mean(wide, [0, *range(2, x.ndim)], correction=1)
                for old, new in ((named["running_mean"], mean), (named["running_var"], variance)):
                    old.data.copy_(momentum * new + (1 - momentum) * old)
        return named | {"running_mean": None, "running_var": None}

    def _decomposed(self, func: Any, named: dict[str, Any]) -> Any:
        """PyTorch defines some operators by its primitives, and those by operators again."""
        rewritten = decomposition_table.get(func) or getattr(func, "impl_aten", func.decompose)
        if func in self._decomposing:
            return NotImplemented
        by_name = {a.name for a in func._schema.arguments if a.kwarg_only}
        args = [_each_tensor(torch.Tensor.cpu, v) for k, v in named.items() if k not in by_name]
        self._decomposing.append(func)
        try:
            with self:
                return rewritten(*args, **{k: v for k, v in named.items() if k in by_name})
        finally:
            self._decomposing.pop()

    def _in_place(self, func: Any, named: dict[str, Any]) -> Any:
        targets = [named[name] for name in _written_by(func)]
        if (plain := _out_of_place(func)) is None or not isinstance(targets[0], torch.Tensor):
            random = ", which is random" * (Tag.nondeterministic_seeded in func.tags)
            why = {"why": f"aten.{_name(func)}{random}"}
            for target in targets:
                _each_tensor(
                    lambda t: self.memory.write(t, self.memory.node(OPAQUE, why, t)), target
                )
            return func(**named)
        (target,) = targets
        result = self._step(plain, {a.name: named[a.name] for a in plain._schema.arguments})
        if result.dtype != target.dtype:
            result = self._step(aten._to_copy.default, {"self": result, "dtype": target.dtype})
        if result.shape != target.shape:
            func(**named)  # which resizes an `out`, or else raises
        self.memory.write(target, self.memory.read(result))
        return target.copy_(result)

    def note_read(self, tensor: torch.Tensor, how: str) -> None:
        """The values of a tensor are about to decide a shape, or to become Python numbers."""
        if (node := self.memory.read(tensor)).follows_inputs:
            self.reads_values = True
            if _is_rounded(node):
                raise CannotFollow(f"{how} of a computed float, which would lose its bounds")


class _Exits(TorchFunctionMode):
    """Sees the ways to read a tensor that call no ATen operator."""

    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "one_hot" and [*args, *(kwargs or {}).values()][1:] not in ([], [-1]):
            with _disable_current_modes():  # it reads the indices, but only to check them
                count = func(*args, **(kwargs or {})).shape[-1]
            return (args[0][..., None] == torch.arange(count)).long()
        if name == "tolist" or name in _EXITS:
            with _disable_current_modes():
                if name in _EXITS and self._recorder.memory.read(args[0]).follows_inputs:
                    raise CannotFollow(f"Tensor.{name}, which takes values out of PyTorch")
                self._recorder.note_read(args[0], f"Tensor.{name}")
        return func(*args, **(kwargs or {}))


def _run(func: Any, named: dict[str, Any]) -> Any:
    """On the CPU, wherever the function keeps its constants."""
    named = {key: _each_tensor(torch.Tensor.cpu, value) for key, value in named.items()}
    if named.get("device") is not None:
        named["device"] = torch.device("cpu")
    if func is aten.convolution.default and named["input"].dtype == named["weight"].dtype:
        # oneDNN compiles for each shape, and crashes on a few. It has no double.
        wide = {key: _each_tensor(torch.Tensor.double, value) for key, value in named.items()}
        return func(**wide).to(named["input"].dtype)
    return func(**named)


def _is_rounded(node: Node) -> bool:
    """Whether arithmetic on floats has a part in it."""
    waiting = [node]
    for step in waiting:
        waiting += [operand for operand in step.operands if operand not in waiting]
    computed = (step for step in waiting if step.op not in (INPUT, CONSTANT, VIEW))
    return any(step.dtype.kind not in "biu" for step in computed)


def _deciding(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    """The arguments whose values decide the shape of the result, or become Python's."""
    if func is aten.index.Tensor:
        return [i for i in named["indices"] if i is not None and i.dtype == torch.bool]
    if func is aten.masked_select.default:
        return [named["mask"]]
    if Tag.data_dependent_output in func.tags or Tag.dynamic_output_shape in func.tags:
        return [value for value in named.values() if isinstance(value, torch.Tensor)]
    return []


def _each_tensor(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_each_tensor(function, item) for item in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def _by_name(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = _defaults(func)
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


@cache
def _defaults(func: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in func._schema.arguments}


def _name(func: Any) -> str:
    return str(func._schema.name).partition("::")[2]


@cache
def _only_aliases(func: Any) -> bool:
    return bool(func.is_view or Tag.inplace_view in func.tags or func is aten._unsafe_view.default)


@cache
def _written_by(func: Any) -> list[str]:
    return [a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]


@cache
def _out_of_place(func: Any) -> Any:
    """The overload that returns what this one writes, if there is one."""

    def parameters(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    packet = getattr(aten, _name(func).removesuffix("_"), None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    same = (o for o in overloads if parameters(o) == parameters(func) and not _written_by(o))
    return next(same, None) if len(_written_by(func)) == 1 else None
