"""Trying a stored example on a backend started for it: for `opcert replay` and exported tests."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from opcert.backends.outcome import BackendError, Ending
from opcert.conformance.engine.replay import accuracy_of, replay, restored
from opcert.conformance.examiner import Examiner, is_exempt, past_limits
from opcert.conformance.planning.examples import check_example
from opcert.conformance.settings.loading import Settings
from opcert.conformance.station import Station
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.registry import load_operators
from opcert.reports.examples.file import Example, decode, read_example
from opcert.reports.text.failure import failure_text
from opcert.reports.verdicts import Exit
from opcert.specs.errors import printable


class Retrial(NamedTuple):
    status: Exit
    text: str


def retry(
    example: Example, target: str, settings: Settings, given: Mapping[str, Any], folder: Path
) -> Retrial:
    """A timeout or profile that was `given` takes the place of the example's."""
    with closing(settings.driver(target, next(iter(settings.device), None), folder)) as driver:
        try:
            name = driver.identify().name
            driver.launch = restored(driver.launch, example.setting, name, not given.get("timeout"))
            station = Station(driver, name, target)
            declared = station.ready()
            flushes = frozenset(declared.flushes_subnormals)
            accuracy = accuracy_of(example.setting, flushes)
            if given.get("profile"):
                accuracy = Accuracy(settings.profile, flushes=flushes)
            refusal = past_limits(example.case, declared)
            if is_exempt(example.case, declared):
                refusal = "the backend declares degenerate_shapes = False"
            if not driver.supports(example.case.call.entry):
                refusal = "the backend has no kernel for the entry"
            judgement = None if refusal else replay(Examiner(station, accuracy), example)
        except BackendError as error:
            raise BackendError(f"backend {target} {error}") from None
    if judgement is None or judgement.outcome.ending is Ending.DECLINED:
        why = judgement.outcome.message if judgement else refusal
        return Retrial(Exit.NOTHING_CHECKED, printable(f"NOT RUN on {name}: {why}"))
    rule = "its own tolerance" if accuracy.tolerance else f"{accuracy.profile} profile"
    where = printable(f"on {name} ({station.device}, {rule})")
    if not judgement.findings:
        times = f", {example.repeats} times" if example.repeats > 1 else ""
        return Retrial(Exit.OK, f"passes {where}{times}")
    failures = (failure_text(finding.failure()) for finding in judgement.findings)
    return Retrial(Exit.FAILED, "\n".join([f"FAILS {where}", *failures]))


def retry_in_test(
    source: bytes | str | PathLike[str],
    backend: str,
    operators: Sequence[str | PathLike[str]],
    near: str | PathLike[str] | None,
    given: Mapping[str, Any],
) -> Retrial:
    """No settings file is read, so a test does the same in every project."""
    above = list(Path(near).resolve().parents) if near else []
    folders = [*above[:1], Path.cwd(), *above[1:]]
    files = [_home(folders, Path(path)) / path for path in operators]
    for file in files:
        _load_once(file)
    chosen = {name: value for name, value in given.items() if value is not None}
    settings = Settings.model_validate({**chosen, "operators": files})
    if isinstance(source, bytes):
        example = decode(source, "the example")
    else:
        example = read_example(Path(source))
    check_example(example, "the example" if isinstance(source, bytes) else source)
    return retry(example, backend, settings, given, _home(folders, *_files_of(backend)))


#: Several exported tests may run in one process, and an operator can be declared only once.
_load_once = cache(load_operators)


def _home(folders: Sequence[Path], *paths: Path) -> Path:
    """The first of the folders that holds one of the paths, or else the current one."""
    holding = (folder for folder in folders if any((folder / path).exists() for path in paths))
    return next(holding, Path.cwd())


def _files_of(target: str) -> list[Path]:
    """What a backend's target may stand for: a file, a library, a module or a package."""
    source = target.rpartition(":")[0] or target
    module = source.replace(".", "/")
    return [Path(source), Path(f"{module}.py"), Path(module, "__init__.py")]
