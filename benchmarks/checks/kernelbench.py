"""Whether KernelBench's problems accept their own reference, and reject zeros and a 0.1% error.

    python benchmarks/checks/kernelbench.py KernelBench/KernelBench [--jobs 2]

The problems are not in this repository; clone ScalingIntelligence/KernelBench. Each file is checked
as its own solution, as `opcert check FILE:Model --reference FILE --in-process` does it. The two
wrong outputs are then made from the solution's, in the cases on which that one is right.
"""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import each, keep_answer, parser_for

from opcert.conformance.engine.cases import cases_for
from opcert.conformance.engine.worker import run_here
from opcert.conformance.judging.judge import judge, run_and_judge
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.recording.builder import ReportBuilder
from opcert.conformance.settings.loading import checked_settings
from opcert.reports.formats import answer
from opcert.reports.text.failure import headline
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import ExplainedError

ERRORS = {"zeros": np.zeros_like, "a 0.1% error": lambda y: (y * 1.001).astype(y.dtype)}


def unnoticed(plan):
    """The errors that no case of the plan's test rejects."""
    (test,), left, settings = plan.tests, dict(ERRORS), plan.settings
    with closing(plan.sessions.start(settings.backend[0], "", settings.first_device)) as session:
        cases, accuracy = (
            cases_for(test, plan, session),
            plan.accuracy(test, session.open()),
        )
        for recipe in cases.recipes:
            case = cases.build(recipe, accuracy)
            own = run_and_judge(session, case, accuracy, case.expected)
            for name, spoil in list(left.items()) if own.outputs and not own.findings else ():
                with np.errstate(all="ignore"):
                    outcome = replace(
                        own.outcome, outputs=tuple(map(np.asarray, map(spoil, own.outputs)))
                    )
                if judge(case, outcome, accuracy, case.expected).findings:
                    del left[name]
            if not left:
                break
    return list(left)


def scored(options, name):
    """Why the problem falls short, or else None; the same of its stated size; and the seconds."""
    given = {key: getattr(options, key) for key in ("level", "device", "allow", "time_budget")}
    began, path = time.monotonic(), f"{options.problems / name}.py"
    settings = checked_settings(
        backend=f"{path}:Model", reference=path, in_process=True, out=options.out / name, **given
    )
    try:
        plan = make_plan(settings, Path.cwd())
    except ExplainedError as error:
        return str(error), str(error), time.monotonic() - began
    builder = ReportBuilder(plan)
    for event in run_here(plan):
        builder.handle(event)
    report, seconds = builder.report(ended=True), time.monotonic() - began
    (result,), why = report.results, None
    unjudged = [text for text in result.missing_evidence if text.startswith("the stated size")]
    if result.failures:
        why = f"its own reference fails: {headline(result.failures[0])}"
    elif exit_status(report) is not Exit.OK and result.reason not in unjudged:
        why = f"{result.status}: {result.reason}"
    elif missed := unnoticed(plan):
        why = f"it accepts {' and '.join(missed)}"
    keep_answer(options, name, answer.render(report, has_page=False))
    return why, why or next(iter(unjudged), None), seconds


def main():
    parser = parser_for(__doc__)
    parser.add_argument("problems", type=Path, help="The folder that holds level1 and level2.")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    files = sorted(options.problems.glob("level[12]/*.py"))
    met, times = {}, []
    names = [f"{file.parent.name}/{file.stem}" for file in files]
    for name, (why, why_not_as_stated, seconds) in each(scored, names, options):
        print(f"{name}: {seconds:.0f} s: {why_not_as_stated or 'ok'}", flush=True)
        met.setdefault(name.partition("/")[0], []).append((not why, not why_not_as_stated))
        times.append(seconds)
    for level, marks in met.items():
        in_all, as_stated = np.sum(marks, 0)
        print(f"{level}: {in_all} of {len(marks)}, and {as_stated} at the stated size too")
    print("seconds for a check, at 50, 90 and 100%:", np.percentile(times, [50, 90, 100]).round())


if __name__ == "__main__":
    main()
