"""`opcert sweep`."""

import numpy as np
import pytest
from inprocess import entry_for

from opcert.reference.evaluation import STANDARD
from opcert.reports.records import FailingRange
from opcert.reports.sweep import MOST_RANGES, coalesced
from opcert.specs import InputError
from opcert.specs.dtypes import bits
from opcert.strategies.sweep import Sweep
from opcert.strategies.valid.space import Space

# One wrong input where Exp is flat at 1, and a wrong range where it is not.
WRONG = """
    def run(self, call):
        pattern, y = call.inputs[0].view(np.uint16), right(call)
        y[(pattern == 0x1234) | ((pattern >= 0x3FF0) & (pattern < 0x4010))] = 0.5
        return y
"""
SWEEP = "sweep", "--op", "Exp", "--dtype", "bfloat16"


def test_a_sweep_names_the_ranges_that_fail_across_workers_and_shards(project):
    backend = project.backend(WRONG)
    status, output = project.opcert(*SWEEP, "--backend", backend, "-n", "2")
    (result,) = project.report()["results"]
    ranges = [(one["start"], one["stop"], one["wrong"]) for one in result["sweep"]["failing"]]
    assert status == 1 and ranges == [(0x1234, 0x1235, 1), (0x3FF0, 0x4010, 32)]
    assert result["elements"] == 65536 and "65,536 of 65,536 inputs" in output
    assert result["sweep"]["worst_at"][0]["bits"] in output and "0x400f" in output
    failure = project.failures()["value"]
    assert failure["input_elements"] == 1
    assert project.opcert("replay", failure["path"], "--backend", backend)[0] == 1
    for number in (1, 2):
        project.opcert(*SWEEP, "--backend", backend, "--shard", f"{number}/2", "--out", number)
    project.opcert("merge", 1, 2, "--out", "merged")
    assert project.report("merged")["results"][0]["sweep"] == result["sweep"]


def test_a_sound_kernel_passes_a_sweep_of_pairs_and_one_with_attributes(project):
    assert project.opcert("sweep", "--backend", "torch", "--op", "Mul", "--dtype", "int8")[0] == 0
    assert project.report()["results"][0]["sweep"]["judged"] == 65536
    assert project.opcert(*SWEEP, "--backend", "numpy", "--attr", "scale=0.25")[0] == 0
    assert project.report()["results"][0]["sweep"]["attrs"]["scale"] == "0.25"
    status, output = project.opcert(*SWEEP, "--backend", "numpy", "--attr", "base=-3")
    assert status == 2 and "base is one of" in output


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("stop", "workers"),
    [("os.kill(worker, signal.SIGTERM)", "1"), ("os.kill(worker, signal.SIGKILL)", "2")],
)
def test_a_sweep_that_is_cut_short_keeps_what_it_judged_and_does_not_pass(project, stop, workers):
    backend = project.backend(f"""
        calls = 0
        def run(self, call):
            import signal
            self.calls += 1
            time.sleep(0.6 * (self.calls == 39))  # so that the result so far is sent
            if self.calls == 40:
                supervisor = Path(f"/proc/{{os.getppid()}}/stat").read_text()
                worker = int(supervisor.rpartition(")")[2].split()[1])
                {stop}
                time.sleep(600)
            return np.exp(call.inputs[0].astype(float)).astype(np.float32)
    """)
    sweep = "sweep", "--backend", backend, "--op", "Exp", "--dtype", "float32", "-n", workers
    status, output = project.opcert(*sweep)
    (result,) = project.report()["results"]
    assert (status, result["status"]) == (1, "not_run"), output
    assert result["reason"] == "the sweep did not finish"
    assert 39 << 18 <= result["sweep"]["judged"] < 1 << 32


@pytest.mark.slow
def test_every_device_sweeps_a_part_of_every_test_however_slow_it_is(project):
    backend = project.backend("""
        def open(self, device, options):
            self.slow = device == "npu:1"
        def run(self, call):
            time.sleep(0.1 * self.slow)
            return right(call) + np.float16(self.slow and call.op == "Round")
    """)
    devices = "--device", "npu:0", "--device", "npu:1"
    operators = "--op", "Exp", "--op", "Round", "--dtype", "float16"
    assert project.opcert("sweep", "--backend", backend, *devices, *operators)[0] == 1
    results = {r["op"]: (r["status"], r["sweep"]["judged"]) for r in project.report()["results"]}
    assert results == {"Exp": ("passed", 65536), "Round": ("failed", 65536)}


def test_a_sweep_closes_each_backend_before_it_opens_the_next(project):
    body = """
        name = "{}"
        def open(self, device, options):
            Path("device").mkdir()
        def close(self):
            Path("device").rmdir()
        def run(self, call):
            return right(call)
    """
    backends = [f"--backend={project.backend(body.format(name), f'{name}.py')}" for name in "ab"]
    status, output = project.opcert(*SWEEP, *backends)
    assert status == 0 and "100% swept" in output, output


def test_an_interrupted_sweep_keeps_the_failure_that_it_has_found(project):
    backend = project.backend("""
        def run(self, call):
            pattern = call.inputs[0].view(np.uint16)
            if pattern.size == 4096 and pattern[0] == 4096:  # the second chunk
                supervisor = Path(f"/proc/{os.getppid()}/stat").read_text()
                os.kill(int(supervisor.rpartition(")")[2].split()[1]), 15)
                time.sleep(600)
            return np.asarray(-right(call))
    """)
    status, output = project.opcert(*SWEEP, "--backend", backend)
    assert status == 1 and project.failures()["value"]["path"].exists(), output
    assert "6% swept" in output and not project.report()["run"]["finished"]


def test_a_sweep_gives_up_on_a_kernel_that_always_crashes(project):
    backend = project.backend("def run(self, call): os.abort()")
    status, output = project.opcert(
        "sweep", "--backend", backend, "--op", "Exp", "--dtype", "float32"
    )
    (result,) = project.report()["results"]
    assert status == 1 and set(project.failures()) == {"crash"} and output.count("FAILED") == 1
    assert "cases were not run" in result["reason"] and project.report()["run"]["finished"]


def test_chunks_hold_every_pair_once():
    sweep = Sweep(Space(entry_for("Add", "int8")), {})
    chunks = [sweep.inputs(k * sweep.size, sweep.size) for k in range(sweep.chunks)]
    pairs = np.concatenate([bits(a).astype(int) * 256 + bits(b) for a, b in chunks])
    assert pairs.tolist() == list(range(65536))


@pytest.mark.parametrize("op", ["Exp", "Round", "Tanh", "Erf", "Floor", "Atan"])
def test_a_plateau_is_what_the_reference_gives_throughout(op):
    sweep = Sweep(Space(entry_for(op, "float32")), {})
    plateaus = {k: sweep.plateau(k, STANDARD) for k in range(0, sweep.chunks, 397)}
    assert any(plateaus.values()) and not all(plateaus.values())
    for k in [k for k, plateau in plateaus.items() if plateau][::5]:
        assert (sweep.case(k, STANDARD).expected[0].values == plateaus[k][1]).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_chunk_is_a_plateau_just_if_it_is_finite_and_has_one_result(dtype):
    sweep = Sweep(Space(entry_for("Exp", dtype)), {})
    for k in range(sweep.chunks):
        case = sweep.case(k, STANDARD)
        with np.errstate(invalid="ignore"):
            finite = np.isfinite(case.call.inputs[0]).all()
        flat = finite and np.unique(bits(case.expected[0].values)).size == 1
        assert bool(sweep.plateau(k, STANDARD)) == flat


@pytest.mark.parametrize(
    ("op", "said"), [("Transpose", "not elementwise"), ("Add", r"2\^64 inputs")]
)
def test_what_cannot_be_swept_is_refused(op, said):
    with pytest.raises(InputError, match=said):
        Sweep(Space(entry_for(op, "float32")), {})


def test_many_ranges_are_joined_across_their_smallest_gaps():
    ranges = coalesced(FailingRange(k * k, k * k + 1, 1, (), ()) for k in range(2, 1000))
    assert len(ranges) == MOST_RANGES and sum(one.wrong for one in ranges) == 998
    assert (ranges[0].start, ranges[-1].start) == (4, 999 * 999)
