"""How many of the re-enacted public bug reports in reported/ `standard` catches.

python benchmarks/reported_bugs.py --seed 0 -n 2
"""

import argparse
import fnmatch
from functools import partial

import scoring
from detection import each
from reported.bug import bugs

from opcert.backends.session.base import BackendSpec
from opcert.backends.session.in_process import InProcessSession
from opcert.reports.records import FailureKind
from opcert.strategies.effort import Level


def missed(seed, name):
    """The name, if no case shows the bug."""
    bug, spec = bugs()[name], BackendSpec("reported.bug:BugBackend", name, options={"kernel": name})
    entry = scoring.entry_of(bug.op, bug.dtype)
    found = scoring.first_findings([InProcessSession(spec)], entry, Level.STANDARD, seed)
    if not found:
        return [name]
    finding = found[0].finding
    if finding.kind is FailureKind.EXCEPTION and not finding.message.startswith("Crash"):
        return [f"{name}: the re-enactment itself failed: {finding.message}"]
    return []


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-n", type=int, default=1, help="processes")
    parser.add_argument("-k", default="*", metavar="GLOB", help="bugs, as folder.module.function")
    options = parser.parse_args()
    names = fnmatch.filter(bugs(), options.k)
    misses = each(partial(missed, options.seed), names, options.n)
    print(f"caught {len(names) - len(misses)} of {len(names)}", *misses, sep="\n")


if __name__ == "__main__":
    main()
