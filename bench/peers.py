"""custody beside auditd and bpftrace, on every mode of the workload and on two real jobs."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import chart, tracers
from bench.recording import spread
from bench.rig import BUILD, WORKLOAD, Rig
from bench.table import TIMES, Row, size

ROUNDS = 10
MODES = {"open": 200_000, "churn": 10_000, "exec": 500, "connect": 10_000, "idle": 2_000_000}
JOBS = ("build", "pytest")
TRACERS = {
    "bare": tracers.bare,
    "custody": tracers.custody,
    "bare again": tracers.bare,
    "bpftrace": tracers.bpftrace,
    "auditd": tracers.auditd,
    "auditd, laurel": tracers.laurel,
}
PEERS = ("bpftrace", "auditd", "auditd, laurel")


@dataclass(frozen=True)
class Run:
    time: float
    cpu: float
    written: int
    events: int


@dataclass(frozen=True)
class Visit:
    """One tracer's turn in a round."""

    runs: dict[str, Run]
    memory: int
    lost: int


def machine_cpu() -> float:
    """Seconds that the CPUs have been neither idle, waiting for a disk, nor stolen."""
    user, nice, system, _, _, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, irq, softirq))) / os.sysconf("SC_CLK_TCK")


def command_of(load: str, rig: Rig) -> list[str]:
    if load in MODES:
        return [WORKLOAD, load, rig.files, str(MODES[load])]
    if load == "build":
        shutil.rmtree(rig.path / "build", ignore_errors=True)
        script = 'cmake -S "$0" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=None && ninja -C "$1" custody'
        return ["sh", "-c", script, str(BUILD.parent), str(rig.path / "build")]
    pytest = ["/usr/bin/python3", "-X", f"pycache_prefix={rig.path}/pycache", "-m", "pytest", "-q"]
    return [*pytest, "-p", "no:cacheprovider", str(BUILD.parent / "tests/e2e"), "-k", "test_layers"]


def measure(tracer: tracers.Tracer, load: str, rig: Rig) -> Run:
    argv = tracer.command(command_of(load, rig))
    tracer.drain()
    os.sync()
    written, events = tracer.written(), tracer.events()
    cpu, start = machine_cpu(), time.perf_counter()
    output = subprocess.check_output(argv, stdin=subprocess.DEVNULL)
    wall = time.perf_counter() - start
    tracer.drain()
    os.sync()
    cpu = machine_cpu() - cpu
    own = float(output.split()[-1]) if load in MODES else wall
    return Run(own, cpu, tracer.written() - written, tracer.events() - events)


def visit(name: str, loads: list[str], rig: Rig) -> Visit:
    directory = rig.path / "tracer"
    directory.mkdir(mode=0o750)
    with TRACERS[name](directory) as tracer:
        runs = {load: measure(tracer, load, rig) for load in loads}
        result = Visit(runs, tracer.peak_memory(), tracer.lost())
    shutil.rmtree(directory)
    return result


class Results:
    """Each figure compares the visits of one round. Events are counted as custody's records."""

    def __init__(self, loads: list[str], rig: Rig) -> None:
        self.visits: dict[str, list[Visit]] = {name: [] for name in TRACERS}
        with tracers.audit_borrowed():
            visit("bare", loads, rig)
            for turn in range(ROUNDS):
                print(f"round {turn + 1} of {ROUNDS}", file=sys.stderr)
                for name in [*TRACERS][:: -1 if turn % 2 else 1]:
                    self.visits[name].append(visit(name, loads, rig))

    def runs(self, name: str, load: str) -> list[Run]:
        return [each.runs[load] for each in self.visits[name]]

    def pairs(self, name: str, load: str) -> Iterator[tuple[Run, Run]]:
        return zip(self.runs(name, load), self.runs("bare", load), strict=True)

    def events(self, load: str) -> float:
        return median(run.events for run in self.runs("custody", load))

    def slowed(self, name: str, load: str) -> list[float]:
        return [run.time / bare.time for run, bare in self.pairs(name, load)]

    def added_cpu(self, name: str, load: str) -> float:
        """In microseconds an event."""
        added = median(run.cpu - bare.cpu for run, bare in self.pairs(name, load))
        return added * 1e6 / self.events(load)

    def bytes_each(self, name: str, load: str) -> float:
        return median(run.written for run in self.runs(name, load)) / self.events(load)


def table(results: Results, loads: list[str]) -> Iterator[Row]:
    for load in loads:
        for name in [*TRACERS][1:]:
            cost = spread(results.slowed(name, load))
            if load != "idle":
                cost += f", {results.added_cpu(name, load):,.1f} µs"
            if load != "idle" and name != "bare again":
                cost += f", {results.bytes_each(name, load):,.1f} B"
            yield Row(f"`{load}`, {name}", cost)
    for name in ("custody", *PEERS):
        visits = results.visits[name]
        memory, lost = max(each.memory for each in visits), sum(each.lost for each in visits)
        yield Row(f"Peak memory and events lost, {name}", f"{size(memory)}, {lost:,}")


def share(measure: str, ours: float, theirs: float, least: int) -> Row:
    result = f"1/{theirs / ours:.0f}" if ours > 0 else "within the noise"
    return Row(measure, result, f"at most 1/{least}", ours * least <= theirs if ours > 0 else None)


def slowed_at_most(results: Results, load: str, most: float) -> Row:
    ratio = median(results.slowed("custody", load))
    return Row(f"`{load}` slowed", f"{TIMES}{ratio:.3f}", f"at most {TIMES}{most}", ratio <= most)


def workload(rig: Rig) -> Iterator[Row]:
    """each mode of the workload under custody, bpftrace, auditd and laurel; draws the chart"""
    results = Results([*MODES], rig)
    yield from table(results, [*MODES])
    yield slowed_at_most(results, "open", 1.4)
    for name, least in ("auditd", 40), ("bpftrace", 5):
        ours, theirs = (results.added_cpu(each, "open") for each in ("custody", name))
        yield share(f"Added CPU an open, against {name}'s", ours, theirs, least)
    names = ("custody", *PEERS)
    panels = [
        chart.Panel("Time, against none", f"{TIMES}{{:.2f}}", {
            name: median(results.slowed(name, "open")) for name in names
        }),
        chart.Panel("Added CPU", "{:.1f} µs", {n: results.added_cpu(n, "open") for n in names}),
        chart.Panel("On disk", "{:,.0f} B", {n: results.bytes_each(n, "open") for n in names}),
    ]  # fmt: skip
    (BUILD / "peers.svg").write_text(chart.draw("What recording one open costs", panels))


def jobs(rig: Rig) -> Iterator[Row]:
    """the same for building this project and for a Python test run"""
    results = Results([*JOBS], rig)
    yield from table(results, [*JOBS])
    for job in JOBS:
        yield slowed_at_most(results, job, 1.02)
        ours, theirs = (results.bytes_each(each, job) for each in ("custody", "auditd"))
        yield share(f"`{job}`, bytes against auditd's", ours, theirs, 30)
