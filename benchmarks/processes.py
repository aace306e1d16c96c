"""Runs clt or a rival as a process of its own, and measures all of it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

# A child's peak memory starts at its parent's, so the parent has to be a small process.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
CORES = os.cpu_count() or 1
WORKER_COUNTS = [0, CORES] if CORES <= 4 else [CORES // 4, CORES // 2, CORES]


@dataclass(frozen=True)
class Work:
    recipe: str
    assignments: tuple[str, ...]
    environment: dict[str, str] = field(default_factory=dict)
    devices: int = 1

    def with_(self, *assignments: str) -> "Work":
        return replace(self, assignments=(*self.assignments, *assignments))


@dataclass(frozen=True)
class Outcome:
    name: str
    seconds: float
    peak_mb: float
    """Of the largest single process."""
    accuracy: float
    history: list[dict[str, Any]]

    def __str__(self) -> str:
        return f"{self.name}: {self.seconds:.1f} s, {self.peak_mb:,.0f} MB, {self.accuracy:.1f}%"

    def rate(self, task: int) -> float:
        """Training images per second, without the first epoch's warming up."""
        epochs = [each for each in self.history if each["task"] == task and each["epoch"]]
        return sum(each["images"] for each in epochs) / sum(each["seconds"] for each in epochs)


def run_process(
    arguments: list[str], environment: dict[str, str] | None = None, exit_code: int = 0
) -> tuple[float, float, str]:
    """Runs a Python module. Returns its seconds, its peak memory in MB and its output."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, "-m", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    output, _, last_line = result.stdout.rstrip().rpartition("\n")
    seconds, peak_kb, code = map(float, last_line.split())
    if code != exit_code:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{result.stderr[-3000:]}")
    return seconds, peak_kb / 1024, output


def run_clt(work: Work, out: Path) -> Outcome:
    options = [word for assignment in work.assignments for word in ("--set", assignment)]
    options += ["--devices", str(work.devices)]
    seconds, peak, _ = run_process(["clt", "run", work.recipe, "--out", str(out), *options], work.environment)
    accuracy = json.loads((out / "metrics.json").read_text())["average_incremental_accuracy"]
    files = enumerate(sorted(out.glob("task-*/history.json")))
    history = [epoch | {"task": task} for task, file in files for epoch in json.loads(file.read_text())]
    return Outcome("clt", seconds, peak, accuracy, history)


def run_rival(name: str, workers: int, work: Work) -> Outcome:
    arguments = ["benchmarks.rivals", name, str(workers), work.recipe, *work.assignments]
    seconds, peak, output = run_process(arguments, work.environment)
    return Outcome(f"{name}, {workers} workers", seconds, peak, **json.loads(output.splitlines()[-1]))
