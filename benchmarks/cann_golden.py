"""Whether CANN's own golden files compute what opcert's references do.

    python benchmarks/cann_golden.py ops-nn ops-math

Each argument is a checkout. A golden file is NumPy or PyTorch code with which CANN's makers test an
operator. It runs as a backend, in this process and with your rights.
docs/findings/golden.md has the result.
"""

import argparse
import inspect
import runpy
import sys
import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from cann_golden_calls import ADAPTERS, MAIN_DTYPES, OPERATORS, RESHAPED, ROUNDED, dtype_names

from opcert.backends import Backend
from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.judging.judge import judge
from opcert.reference.catalogue import catalogue
from opcert.reference.domain.forms import Values
from opcert.reference.entries import main_dtype, why_no_reference
from opcert.reference.evaluation import STANDARD
from opcert.reference.registry import declared_for, operators
from opcert.specs import load_entries
from opcert.specs.call import counts_of, grouped
from opcert.strategies.arrays.build import build
from opcert.strategies.drawn import any_recipe
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.valid.space import Space, why_untestable

MOST_ELEMENTS = 1 << 11
#: A value is ordinary if it is 0, or if its magnitude is between these.
LEAST, GREATEST = 2.0**-24, 2.0**7

# The results of a case, from the worst. An operator's result is that of its worst case.
DIFFERS = "differs on ordinary values"
RAISES = "raises on ordinary values"
AT_EDGES = "differs or raises only at the edges"
AGREES = "agrees"
NOT_RUN = "cannot be imported"
RESULTS = [DIFFERS, RAISES, AT_EDGES, AGREES, NOT_RUN]


class Golden(Backend):
    name = "cann-golden"

    def __init__(self, op, path):
        names = runpy.run_path(str(path))
        if "__golden__" in names:
            self.function = names[next(iter(names["__golden__"]["kernel"].values()))]
        else:
            self.function = names[next(iter(names["__spec__"].values()))].golden
        # An attribute at our default is left out, so that the file's own default is checked.
        parameters = inspect.signature(self.function).parameters.values()
        optional = [one.name for one in parameters if one.default is not one.empty]
        attrs = operators()[op].domain.attrs
        self.defaults = {name: attrs[name].default for name in optional if name in attrs}

    def run(self, call):
        specs = call.entry.inputs
        arrays = [None if x is None else x.copy() for x in call.inputs]
        inputs = grouped(specs, counts_of(specs, len(arrays)), arrays)
        keywords = {k: v for k, v in call.attrs.items() if not _same(v, self.defaults.get(k))}
        keywords |= {
            "short_soc_version": "Ascend950",
            "input_ori_shapes": [None if x is None else x.shape for x in arrays],
            "input_formats": [spec and spec.format for spec in specs],
            "output_formats": [spec and spec.format for spec in call.entry.outputs],
            "output_dtypes": [output.dtype.name for output in call.outputs],
        }
        function = self.function
        if call.op in ADAPTERS:
            function = partial(ADAPTERS[call.op], function)
        return _as_outputs(call, function(*inputs, **keywords))


def _same(value, default):
    """A call has its floats rounded to float32."""
    return value == (float(np.float32(default)) if isinstance(default, float) else default)


def _as_outputs(call, results):
    results = list(results) if isinstance(results, list | tuple) else [results]
    if len(call.outputs) < len(results) == len(call.entry.outputs):
        results = [y for y, spec in zip(results, call.entry.outputs, strict=True) if spec]
    for k, (shape, dtype) in enumerate(call.outputs[: len(results)]):
        y = np.asarray(results[k], dtype if call.op in ROUNDED else None)
        results[k] = y.reshape(shape) if call.op in RESHAPED else y
    return results


def golden_files(checkouts):
    """By the name of the operator's folder, without its underscores."""
    patterns = "*/*/tests/assets/golden.py", "*/*/tests/assets/*_kernel_golden.py"
    paths = (path for root in checkouts for pattern in patterns for path in root.glob(pattern))
    return {path.parents[2].name.replace("_", ""): path for path in paths}


def spaces_for(op, folder):
    """One entry, in float32 and from the checkout if possible. If the entries fix attributes or
    have different dtypes of output, one for each choice of those.
    """
    files = sorted(folder.glob("op_host/config/*/*_binary.json"))
    own = load_entries(*files) if files else []

    def rank(entry):
        dtype = main_dtype(entry, declared_for(entry))
        return dtype != MAIN_DTYPES.get(op, "float32"), entry not in own, dtype

    entries = [
        e
        for e in (*own, *catalogue().entries)
        if e.op == op and not why_no_reference(e, declared_for(e))
    ]
    best, chosen = min(map(rank, entries)), {}
    for entry in sorted(entries, key=lambda entry: -len(entry.tensors)):
        fixed = [attr for attr in entry.attrs if attr.selects]
        key = repr((fixed, [spec and spec.dtype for spec in entry.outputs]))
        if rank(entry) == best and key not in chosen and not why_untestable(entry):
            chosen[key] = Space(entry)
    return list(chosen.values())


def cases_of(space, count, seed):
    """Two in three are filled with ordinary values. The others are as a run would draw them."""
    table, random = FactorTable(space, strided=False), Random(f"{space.entry.bin_filename} {seed}")
    while count:
        recipe = any_recipe(table, MOST_ELEMENTS, seed, random.randint)
        if table.cost(recipe.shape) > MOST_ELEMENTS:
            continue
        count -= 1
        if values := (Values.ORDINARY, Values.WHOLE, None)[count % 3]:
            recipe = replace(recipe, values=(values,) * len(recipe.values), aim=None)
        yield build(space, recipe)


def is_ordinary(case):
    numbers = [value for value in case.call.attrs.values() if isinstance(value, float)]
    sizes = np.abs(
        np.concatenate([numbers, *(x.astype(float).ravel() for x in case.data.values())])
    )
    return not case.empty and np.all((sizes == 0) | ((sizes >= LEAST) & (sizes <= GREATEST)))


def result_of(backend, case):
    """The result, and what went wrong."""
    try:
        outputs = tuple(backend.run(case.call))
    except ImportError:  # most files import their framework only when they are called
        raise
    except Exception as error:
        result, text = RAISES, f"{type(error).__name__}: {error}"
    else:
        outcome = Outcome(OutcomeKind.RETURNED, outputs)
        findings = judge(case, outcome, STANDARD, case.expected).findings
        if not findings:
            return AGREES, ""
        result, text = DIFFERS, findings[0].message
    return result if is_ordinary(case) else AT_EDGES, text.splitlines()[0]


def check(op, path, count, seed):
    """Prints the operator's line. Returns its result, and those of its cases."""
    spaces, results = spaces_for(op, path.parents[2]), []
    try:
        backend = Golden(op, path)
        for space in spaces:
            cases = cases_of(space, max(count // len(spaces), 1), seed)
            results += [(*result_of(backend, case), case) for case in cases]
    except ImportError as error:
        print(f"{op:32}{NOT_RUN}: {error}")
        return NOT_RUN, []
    worst, text, case = min(results, key=lambda one: (RESULTS.index(one[0]), one[2].elements))
    line = f"{op:32}{main_dtype(case.call.entry, case.operator):9}{worst}"
    if worst != AGREES:
        times = sum(result == worst for result, _, _ in results)
        line += f" in {times} cases, such as {case.shapes} {case.call.attrs}: {text}"
    print(line)
    return worst, [(result, is_ordinary(case)) for result, _, case in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="+", type=Path, help="of ops-nn or ops-math")
    parser.add_argument("--op", action="append", choices=OPERATORS.split(), metavar="NAME")
    parser.add_argument("--cases", type=int, default=100, help="for each operator")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    files = golden_files(arguments.checkouts)
    ops = [op for op in arguments.op or OPERATORS.split() if op.lower() in files]
    if not ops or arguments.cases < 1:
        parser.error("nothing to run: no case, or no golden file of these operators")
    sys.dont_write_bytecode = True  # the checkouts stay as they are
    sys.modules["en_dtypes"] = dtype_names()
    warnings.simplefilter("ignore")
    totals, cases = Counter(), []
    for op in ops:
        worst, results = check(op, files[op.lower()], arguments.cases, arguments.seed)
        totals[worst] += 1
        cases += results
    ordinary = [result for result, is_so in cases if is_so]
    print(f"\n{len(ops)} operators, {len(cases)} cases")
    print(f"{ordinary.count(AGREES)} of the {len(ordinary)} ordinary cases agree")
    for result in RESULTS:
        print(f"{totals[result]:4} {result}")


if __name__ == "__main__":
    main()
