"""Refusing a stored example whose calls the reference cannot judge."""

from opcert.conformance.sources.source import Source
from opcert.reference.acceptance.profiles import Profile
from opcert.reference.definition import Operator, OperatorCase, with_operator
from opcert.reference.entries import why_no_reference
from opcert.reference.evaluation import expect
from opcert.reference.registry import is_builtin
from opcert.reports.examples.file import Example
from opcert.reports.files import shell_command
from opcert.specs.dtypes import name_of
from opcert.specs.errors import InputError, unknown


def check_example(example: Example, name: object, source: Source) -> None:
    """Raises `InputError` unless the source has the operator to judge each of an example's calls.

    `name` is what to call the example in a message.
    """
    if example.settings.profile not in list(Profile):
        raise InputError(f"{name}: {unknown('profile', example.settings.profile, Profile)}")
    for case in (*example.earlier, example.case):
        entry = case.call.entry
        operator = source.operator_of(entry)
        if operator is None:
            raise InputError(f"{name}: unknown operator {entry.op!r}; {_how_to_give(example)}")
        reason = why_no_reference(entry, operator) or _inconsistency(with_operator(case, operator))
        if reason:
            if is_builtin(operator):
                reason += f"; if this {entry.op} is your own, give it with --operators"
            raise InputError(f"{name}: this example cannot be judged: {reason}")
    assert operator
    if is_builtin(operator) and _is_of_another_declaration(example, operator):
        advice = "give its declaration with --operators"
        raise InputError(f"{name}: this example was found with another {operator.name}; {advice}")


def _is_of_another_declaration(example: Example, operator: Operator) -> bool:
    """Whether the example was found with a user's own operator, which has this operator's name.

    The sign is that it was found with --operators, and that this operator rejects the expected
    output that the example stores.
    """
    if not any(word.startswith("--operators=") for word in example.failure.replay_arguments):
        return False
    expected = expect(with_operator(example.case, operator))
    return any(
        accepted.compare(right, example.right).wrong.size
        for accepted, right in zip(expected, example.right, strict=False)
    )


def _how_to_give(example: Example) -> str:
    """Advice on the flags that would supply an example's operator.

    A file must not choose code to run, so the flags that it records are only shown, and never used.
    """
    words = example.failure.replay_arguments
    if any(word.startswith("--reference=") for word in words):
        flags = "--reference=", "--inputs=", "--backward", "--dtype="
        return f"it was found with {shell_command([w for w in words if w.startswith(flags)])}"
    # An example with no flags at all came from `check_kernel`.
    return "give it with --operators" if words else "give it with --reference and --inputs"


def _inconsistency(case: OperatorCase) -> str | None:
    """How a stored call contradicts its own entry or its operator, if it does."""
    call = case.call
    dtypes = [None if array is None else name_of(array.dtype) for array in call.inputs]
    # `counts` has the number of tensors for each input of the entry, since an input may be a list.
    counts_fit = len(case.counts) == len(call.entry.inputs) and sum(case.counts) == len(dtypes)
    if not counts_fit or dtypes != [spec.dtype if spec else None for _, spec, _ in case.slots]:
        return "its inputs are not those of its entry"
    try:
        outputs = tuple((output.shape, output.dtype) for output in expect(case))
    except Exception as error:  # an operator's function may raise anything on invalid inputs
        return f"its inputs are outside the operator's domain ({type(error).__name__}: {error})"
    return None if outputs == call.outputs else "its outputs do not follow from its inputs"
