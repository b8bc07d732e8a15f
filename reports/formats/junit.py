"""`junit.xml`. It has a failure or an error exactly when the run's exit status is not 0.

There is a test suite for each backend, with a test case for each result. One more suite has a
single test case, for the run as a whole.
"""

from collections import Counter, defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from opcert.reports.ci import CiStatus, ci_status, details
from opcert.reports.records import Change, Report, Result, Verdict
from opcert.reports.text import summary
from opcert.reports.text.measurements import extent
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import printable

NAME = "junit.xml"

_TAGS = {CiStatus.FAILURE: "failure", CiStatus.ERROR: "error"}
#: For each tag, the attribute of a suite that counts it.
_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="opcert", time=f"{report.run.seconds:.3f}")
    # By the id of their test. Those of the whole run are under None.
    changes = defaultdict(list)
    for change in report.changes:
        changes[change.test].append(change)
    for backend in report.backends:
        results = report.results_of(backend.name)
        suite = _suite(root, report, backend.name, sum(result.seconds for result in results))
        _properties(suite, report, backend.name)
        for result in results:
            _test(suite, result, report, changes[result.id] if report.baseline else None)
    has_failure = any(element.tag in _TAGS.values() for element in root.iter())
    _whole_run(_suite(root, report, "opcert", 0), report, changes[None], has_failure)
    for element in (root, *root):
        tags = Counter(descendant.tag for descendant in element.iter())
        element.set("tests", str(tags["testcase"]))
        element.attrib.update({name: str(tags[tag]) for tag, name in _COUNTED.items()})
    del root.attrib["skipped"]  # junit-10.xsd allows it only on a suite
    indent(root, " ")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _child(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """Add an element to `parent`, and return it."""
    # XML 1.0 cannot hold most control characters, even as references.
    element = SubElement(parent, tag, {key: printable(str(v)) for key, v in attributes.items()})
    element.text = printable(text, keep="\n\t") or None
    return element


def _suite(root: Element, report: Report, name: str, seconds: float) -> Element:
    return _child(root, "testsuite", name=name, time=f"{seconds:.3f}", timestamp=report.run.started)


def _properties(suite: Element, report: Report, backend: str) -> None:
    properties = SubElement(suite, "properties")
    _child(properties, "property", name="verdict", value=report.verdicts[backend])
    for name in ("profile", "level", "seed"):
        _child(properties, "property", name=name, value=getattr(report.terms, name))


def _test(suite: Element, result: Result, report: Report, changes: list[Change] | None) -> None:
    """Add a result's test case. `changes` are its differences from the baseline, if any."""
    group = f"{result.backend}.{result.op}"
    case = _child(suite, "testcase", classname=group, name=result.id, time=str(result.seconds))
    status, message = ci_status(result, report.terms, changes)
    if status is not CiStatus.PASSED:
        kinds = ",".join(dict.fromkeys(f.kind for f in result.failures)) or result.status
        # In the body too, since some CI systems show nothing else.
        body = details(result, report.run.out, message, changes)
        _child(case, _TAGS.get(status, "skipped"), body, message=message, type=kinds)
    if report.terms.reference:
        _child(case, "system-out", extent(result))


def _whole_run(suite: Element, report: Report, changes: list[Change], has_failure: bool) -> None:
    """Add the test case for the run as a whole, which can go wrong even if no result does.

    `changes` are the differences from the baseline that belong to no result. `has_failure` says
    whether some other test case already has a failure or an error.
    """
    case = _child(suite, "testcase", classname="opcert", name="the run is complete", time="0")
    lines = [change.text for change in changes if change.kind.is_regression]
    has_failed = exit_status(report) is not Exit.OK
    if alarm := summary.alarm(report):
        tag, message = "error", alarm
    elif lines:
        tag, message = "failure", "coverage that the baseline has was lost"
    elif has_failed and report.terms.broken_specs and not report.baseline:
        tag, message = "failure", "a spec file was skipped"
    elif has_failed and not has_failure:
        tag, message = "failure", "the run failed, though none of its tests did"
    elif report.run.shortfalls or Verdict.INCOMPLETE in report.verdicts.values():
        tag, message = "skipped", "incomplete: not everything was tested"
    else:
        return
    body = "\n".join([message, *lines, *summary.caveats(report)])
    _child(case, tag, body, message=message, type="run")
