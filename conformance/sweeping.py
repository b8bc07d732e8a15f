"""A whole sweep: sharing it out among worker processes, and gathering what they find."""

import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import reduce
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from opcert.conformance.certifier import Certifier, Delivery
from opcert.conformance.engine.sweep import Sweeper
from opcert.conformance.planning.plan import Job, Test
from opcert.reports.merge import joined
from opcert.reports.records import Status
from opcert.reports.sweep import joined_parts
from opcert.specs.errors import InputError, unknown
from opcert.strategies.space import Space
from opcert.strategies.sweep import Sweep


def sweep_of(test: Test, attrs: Mapping[str, str]) -> Sweep:
    """`attrs` are as the user typed them."""
    space = Space(test.subject.entry)
    values = {}
    for name, text in attrs.items():
        if name not in space.options:
            raise InputError(f"--attr: {unknown('attribute', name, space.options)}")
        values[name] = _attribute(space, name, text)
    return Sweep(space, values)


def _attribute(space: Space, name: str, text: str) -> Any:
    options, attr = space.options[name], space.operator.attrs[name]
    if isinstance(options[0], float):
        with suppress(ValueError), np.errstate(over="ignore"):
            value = float(np.float32(text))
            low, high = attr.magnitudes if attr.magnitudes and name not in space.fixed else (1, 0)
            if value in options or low <= (abs(value) if attr.signed else value) <= high:
                return value
    for option in options:
        if str(option).lower() == text.strip().lower():
            return option
    sizes = " or a size from {:g} to {:g}".format(*attr.magnitudes) if attr.magnitudes else ""
    raise InputError(
        f"--attr: {name} is one of {', '.join(map(str, options))}{sizes}, not {text!r}"
    )


def share_of(sweep: Sweep, shard: tuple[int, int] | None) -> range:
    """Every N-th chunk, since the costly inputs lie together."""
    number, count = shard or (1, 1)
    return range(number - 1, sweep.chunks, count)


def swept(job: Job, test: Test, sweep: Sweep, workers: int) -> Generator[Delivery, None, None]:
    """The result so far, as it grows. Until the last, it is `not_run` unless it has failed."""
    chunks, devices = share_of(sweep, job.settings.shard), job.settings.device or (None,)
    workers = min(workers, len(chunks))
    # Forked, so that they have the user's operators. No backend has been loaded in this process.
    context = multiprocessing.get_context("fork")
    pipes: list[Connection] = []
    processes = []
    latest: dict[Any, tuple[Delivery, bool]] = {}
    try:
        for k in range(workers):
            ours, theirs = context.Pipe(duplex=False)
            pipes.append(ours)
            certifier = Certifier(job, devices[k % len(devices)])
            share = Sweeper(certifier, test, sweep).run(chunks[k::workers])
            arguments = share, certifier.close, theirs, pipes
            processes.append(context.Process(target=_work, args=arguments))
            processes[-1].start()
            theirs.close()
        running: list[Any] = list(pipes)
        while running:
            ready: list[Any] = wait(running)
            for pipe in ready:
                try:
                    latest[pipe] = pipe.recv()
                except EOFError:
                    running.remove(pipe)
            if latest:
                done = len(latest) == workers and all(last for _, last in latest.values())
                yield _gathered([latest[p][0] for p in pipes if p in latest], done)
    finally:
        for process in processes:
            process.kill()  # its backend's supervisor sees that, and clears up
            process.join()


def _work(
    share: Iterator[Any],
    close: Callable[[], None],
    pipe: Connection,
    inherited: Sequence[Connection],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for other in inherited:
        other.close()  # so that sending fails, and this process ends, if the parent is killed
    with suppress(BrokenPipeError), closing(pipe):
        try:
            for news in share:
                pipe.send(news)
        finally:
            close()


def _gathered(parts: Sequence[Delivery], done: bool) -> Delivery:
    result = reduce(joined_parts, (part.result for part in parts))
    if not done and result.status is not Status.FAILED:
        result = replace(result, status=Status.NOT_RUN, reason="the sweep did not finish")
    kept = {(failure.example or "").rpartition("/")[2] for failure in result.failures}
    examples = {
        name: data for part in parts for name, data in part.examples.items() if name in kept
    }
    return Delivery(result, reduce(joined, (part.backend for part in parts)), examples)
