"""`opcert specs`."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from opcert.conformance.cli.options import settings_from, with_options
from opcert.specs.errors import printable


@with_options("chip", "catalogue", "operators", "config")
def specs(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", show_default=False)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **given: Any,
) -> None:
    """List the operators in spec files or folders, and what can be tested."""
    from opcert.conformance.planning.entries import read_specs
    from opcert.reference.registry import main_dtype, operators
    from opcert.strategies.space import why_untestable

    files = read_specs(settings_from({**given, "specs": paths}))
    by_op = defaultdict(list)
    for entry in (entry for file in files for entry in file.entries):
        by_op[entry.op].append(entry)
    ops: dict[str, dict[str, Any]] = {}
    for op, entries in sorted(by_op.items()):
        reasons = Counter(filter(None, map(why_untestable, entries)))
        ops[op] = {
            "entries": len(entries),
            "reference": op in operators(),
            "testable": len(entries) - reasons.total(),
            "untestable": dict(reasons),
            "dtypes": list(dict.fromkeys(map(main_dtype, entries))),
            "chips": sorted({entry.chip for entry in entries if entry.chip}),
        }
    totals = {key: sum(op[key] for op in ops.values()) for key in ("entries", "testable")}
    if as_json:
        print(json.dumps({"files": len(files), **totals, "ops": ops}, indent=1))
        return
    width = max(map(len, ["operator", *ops]))
    print(f"{'operator':<{width}}  entries  testable")
    for op, row in ops.items():
        why = "; ".join(f"{count}: {reason}" for reason, count in row["untestable"].items())
        counts = f"{row['entries']:>7}  {row['testable']:>8}"
        print(printable(f"{op:<{width}}  {counts}  {why or ' '.join(row['dtypes'])}"))
    print(f"{len(files)} files, {totals['entries']} entries, {totals['testable']} testable")
