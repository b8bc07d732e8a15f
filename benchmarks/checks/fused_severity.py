"""Whether `opcert check` gives each faulty fused kernel the severity that it is labelled with.

python benchmarks/checks/fused_severity.py [--jobs 2]
"""

import json

from fused import KERNELS
from harness import each, faults, parser_for

from opcert.reports.records import Severity

FAULTY = {kernel.name: kernel for kernel in KERNELS if kernel.is_faulty}


def scored(options, name):
    """The severity of the worst failure, or None; and the allowances that the failures name."""
    kernel = FAULTY[name]
    problem = kernel.problem
    settings = {"dtype": problem.dtype, "backward": problem.backward, "device": "cpu"}
    faults(options, name, kernel.function, problem.reference, problem.inputs, **settings)
    report = json.loads((options.out / name / "report.json").read_text())
    failures = [failure for result in report["results"] for failure in result["failures"]]
    severities = [Severity(failure["severity"]) for failure in failures]
    facts = [
        fact for failure in failures for fact in failure["facts"] if "would pass under" in fact
    ]
    return max(severities, key=lambda severity: severity.grade, default=None), facts


def main():
    marks = []
    for name, (got, facts) in each(scored, FAULTY, parser_for(__doc__).parse_args()):
        print(f"{name} is {FAULTY[name].severity}, and got {got}", *facts, sep="; ", flush=True)
        marks.append(got is FAULTY[name].severity)
    print(f"right: {sum(marks)} of {len(marks)}")


if __name__ == "__main__":
    main()
