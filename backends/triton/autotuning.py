"""Lets `triton.autotune` choose a configuration without timing any.

On some GPU any configuration may be the fastest, so all must be right. Each case has a *turn*,
which is a hash of its inputs. Of n configurations, it gets the one at its turn modulo n. So
different cases test different ones, and a stored example always gets the same.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from opcert.backends.outcome import Tuning
from opcert.backends.triton.internals import Patch, Private, patched
from opcert.backends.triton.references import name_of_kernel


def configurations_at(turn: int, tunings: list[Tuning]) -> AbstractContextManager[None]:
    """Inside, every autotuner chooses by `turn`, and adds its choice to `tunings`.

    An autotuner is shown only its chosen configuration. It then neither times it nor stores it in
    a cache, even if its class has a `run` of its own.
    """
    chosen: dict[tuple[Any, str], Any] = {}

    def with_one_configuration(run: Callable[..., Any]) -> Callable[..., Any]:
        def run_untimed(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if len(tuner.configs) < 2:
                return run(tuner, *args, **kwargs)
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            arguments = {**tuner.nargs, **kwargs}
            values = map(arguments.get, tuner.keys)
            key = tuner, repr([x for x in values if isinstance(x, int | float | str)])
            if key not in chosen:
                configs = list(tuner.prune_configs(kwargs))
                chosen[key] = _first_that_runs(tuner, configs, turn, args, kwargs)
                tunings.append(Tuning(name_of_kernel(tuner), _text(chosen[key]), len(configs)))
            with patched([Patch(tuner, "configs", [chosen[key]])]):
                return run(tuner, *args, **kwargs)

        return run_untimed

    classes = [one for one in _with_subclasses(Private.AUTOTUNER.get()) if "run" in vars(one)]
    return patched([Patch(one, "run", with_one_configuration(one.run)) for one in classes])


def _with_subclasses(base: type[Any]) -> Iterator[type[Any]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)


def _first_that_runs(
    tuner: Any, configs: list[Any], turn: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The configuration whose turn it is, or the next that Triton would not rule out.

    That one runs, as it would to be timed. So a kernel that lacks `restore_value` corrupts its
    arguments, as it does on a GPU.
    """
    first = turn % len(configs)
    attributes = vars(tuner)
    own_timer = attributes.pop("do_bench", None)
    attributes["do_bench"] = _run_once
    try:
        for config in configs[first:] + configs[:first]:
            # `_run_once` gives None. Triton gives an infinite time for what it rules out.
            if Private.TIME_CONFIGURATION.get()(tuner, *args, config=config, **kwargs) is None:
                tuner.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()}, reset_only=True)
                return config
    finally:
        del attributes["do_bench"]
        if own_timer:
            attributes["do_bench"] = own_timer
    return configs[first]  # which then raises its error


def _run_once(launch: Callable[[], None], **_: Any) -> None:
    launch()


def _text(config: Any) -> str:
    options = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in options.items())
