"""Running one test on a backend in this process, without pytest's suite around it."""

from opcert.backends.session.base import InProcess, Launch
from opcert.conformance.engine.run_test import Runner
from opcert.conformance.examiner import Examiner
from opcert.conformance.station import Station
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import main_dtype
from opcert.specs import load_entries
from opcert.strategies.levels import Effort, Level, plan
from opcert.strategies.space import Space


def entry_for(op, dtype):
    """The first bundled or catalogue entry of this operator with this main dtype."""
    entries = [variant for entry in load_entries() for variant in entry.variants()]
    return next(e for e in (*entries, *catalogue().entries) if (e.op, main_dtype(e)) == (op, dtype))


def run_test(target, entry, level="smoke", seed=0, profile="standard", **options):
    """The finished Runner. Its `caught` maps each kind of failure to what was found."""
    station = Station(InProcess(Launch(target, options=options)), "test", target)
    declared = station.ready()
    accuracy = Accuracy(Profile(profile), flushes=frozenset(declared.flushes_subnormals))
    space = Space(entry, declared.degenerate_shapes)
    runner = Runner(Examiner(station, accuracy), space)
    runner.run([], plan(space, Effort(Level(level), seed), declared.strided, declared.shape_pool))
    return runner
