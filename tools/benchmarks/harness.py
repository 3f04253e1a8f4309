"""What the jobs share: pinned processes, what they used, and the table."""

import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Sequence, TypeVar

from goals import Goal

Argument = str | int | Path
Command = Sequence[Argument]
Result = TypeVar("Result")
MIB = 1 << 20


@dataclass
class Bench:
    build: Path
    folder: Path
    runs: int
    scale: float
    tool_cpu: int
    target_cpu: int
    new_perf: str
    goals: list[Goal]  # the jobs add to it

    @property
    def addrtop(self) -> Path:
        return self.build / "addrtop"

    def program(self, name: str) -> Path:
        return next(path for path in self.build.rglob(name) if path.is_file())

    def scaled(self, count: int) -> int:
        return int(count * self.scale)

    def interleave(self, *contenders: Callable[[], Result]) -> list[list[Result]]:
        """Runs each in turn, round after round, and returns the results of each. The order changes from round to round,
        so that none always gets the caches and the kernel's memory as the same other one has left them."""
        results: list[list[Result]] = [[] for _ in contenders]
        orders = random.Random(0)
        for _ in range(self.runs):
            for index in orders.sample(range(len(contenders)), len(contenders)):
                results[index].append(contenders[index]())
        return results


@dataclass
class Usage:
    wall_ns: float
    cpu_ns: float
    peak_bytes: int
    output: str


def cpu_ns_of(pid: int) -> int:
    """With the threads that have ended."""
    process_cpu_clock = ~pid << 3 | 2
    return time.clock_gettime_ns(process_cpu_clock)


class Child:
    def __init__(self, command: Command, cpu: int | None = None) -> None:
        self.command = [str(argument) for argument in command]
        pinning = [] if cpu is None else ["taskset", "-c", str(cpu)]
        # A child's own peak would start at ours, which it has until its exec.
        metering = ["/usr/bin/time", "--quiet", "--format", "%M"]
        self.started = time.perf_counter_ns()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*metering, *pinning, *self.command], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    @property
    def pid(self) -> int:
        """Valid once the program has said something."""
        meter = self.process.pid
        return int(Path(f"/proc/{meter}/task/{meter}/children").read_text())

    def send(self, line: str = "") -> None:
        print(line, file=self.process.stdin, flush=True)

    def read_line(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline()

    def await_output(self, text: str) -> None:
        self._await(self.process.stdout, text)

    def await_message(self, text: str) -> None:
        self._await(self.process.stderr, text)

    def _await(self, stream: IO[str] | None, text: str) -> None:
        assert stream is not None
        said = ""
        while text not in (line := stream.readline()):
            said += line
            if not line:
                sys.exit(f"{' '.join(self.command)} did not start: {said}{self.finish().output}")

    def age_ns(self) -> int:
        return time.perf_counter_ns() - self.started

    def cpu_ns_so_far(self) -> int:
        return cpu_ns_of(self.pid)

    def first_thread_ns(self) -> int:
        return int(Path(f"/proc/{self.pid}/task/{self.pid}/schedstat").read_text().split()[0])

    def finish(self) -> Usage:
        """The usage covers every thread, io_uring's workers included."""
        assert self.process.stdout is not None and self.process.stderr is not None
        output, messages = self.process.stdout.read(), self.process.stderr.read()
        _, status, usage = os.wait4(self.process.pid, 0)
        wall_ns = self.age_ns()
        self.process.returncode = status
        if status != 0:
            sys.exit(f"{' '.join(self.command)} failed: {messages}")
        cpu_ns = (usage.ru_utime + usage.ru_stime) * 1e9
        return Usage(wall_ns, cpu_ns, int(messages.split()[-1]) * 1024, output)


def run(command: Command, cpu: int | None = None) -> Usage:
    return Child(command, cpu).finish()


def with_spread(values: Sequence[float]) -> str:
    median = statistics.median(values)
    decimals = 0 if abs(median) >= 100 or median == 0 else 1 if abs(median) >= 10 else 2
    return f"{median:,.{decimals}f} ({min(values):,.{decimals}f} to {max(values):,.{decimals}f})"


def print_heading() -> None:
    print("| Job and measure | addrtop | Peer | Its figure | Ratio |\n|---|---|---|---|---|")


def print_row(what: str, ours: Sequence[float], peer: str = "", its: Sequence[float] = ()) -> None:
    divisor = statistics.median(its) if its else 0
    ratio = f"{statistics.median(ours) / divisor:.3g}" if divisor > 0 else ""
    figure = with_spread(its) if its else ""
    print(f"| {what} | {with_spread(ours)} | {peer} | {figure} | {ratio} |", flush=True)


def print_skipped(what: str, reason: str) -> None:
    print(f"| {what} | skipped: {reason} |  |  |  |", flush=True)
