"""Records every page fault of a loop with addrtop and with perf, and compares what that costs.

The target has one CPU and the tool another. Runs are interleaved, and figures are medians.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Protocol

EVENT = ["-e", "page-faults", "-c", "1"]


@dataclass
class Run:
    target_ns: float
    consumer_ns: float
    file_bytes: int
    kept: int
    lost: int


def start_on(cpu: int, command: list[str]) -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    pinned = ["taskset", "-c", str(cpu), *command]
    return subprocess.Popen(pinned, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def read_line(stream: IO[str] | None) -> str:
    assert stream is not None
    return stream.readline()


def send_line(process: "subprocess.Popen[str]", line: str) -> None:
    assert process.stdin is not None
    print(line, file=process.stdin, flush=True)


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Tool(Protocol):
    name: str

    def attach(self, cpu: int, pid: int, file: Path) -> "subprocess.Popen[str]":
        """Returns once the tool is sampling."""

    def count(self, file: Path) -> tuple[int, int]:
        """The samples kept and lost."""


class Addrtop:
    name = "addrtop"

    def __init__(self, program: Path) -> None:
        self.program = str(program)

    def attach(self, cpu: int, pid: int, file: Path) -> "subprocess.Popen[str]":
        tool = start_on(cpu, [self.program, "record", *EVENT, "-p", str(pid), "-o", str(file)])
        said = read_line(tool.stderr)
        if ", path " not in said:
            sys.exit(f"addrtop did not start: {said}")
        return tool

    def count(self, file: Path) -> tuple[int, int]:
        report = output_of([self.program, "report", "-i", str(file), "--format", "json"])
        totals = json.loads(report)["totals"]
        return totals["kept"], totals["lost"]


class Perf:
    name = "perf record -z"

    def attach(self, cpu: int, pid: int, file: Path) -> "subprocess.Popen[str]":
        fields = ["-d", "-W", "--sample-cpu"]
        no_extra_work = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
        on_command = ["-D", "-1", "--control", "fd:0,1"]
        command = ["perf", "record", "-z", *EVENT, *fields, *no_extra_work, *on_command]
        tool = start_on(cpu, [*command, "-p", str(pid), "-o", str(file)])
        send_line(tool, "enable")
        if "ack" not in read_line(tool.stdout):
            sys.exit(f"perf did not start: {read_line(tool.stderr)}")
        return tool

    def count(self, file: Path) -> tuple[int, int]:
        stats = output_of(["perf", "report", "-f", "--stats", "-i", str(file)])
        found = dict(reversed(re.findall(r"(\w+) events:\s+(\d+)", stats)))
        # Only the part about the event itself counts lost samples; the first counts records.
        lost = re.findall(r"LOST_SAMPLES events:\s+(\d+)", stats.partition("page-faults stats")[2])
        return int(found["SAMPLE"]), sum(map(int, lost))


def cpu_ns_so_far(pid: int) -> int:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


class Bench:
    def __init__(self, build: Path, faults: int, folder: Path) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            sys.exit("the benchmark needs two CPUs")
        self.tool_cpu, self.target_cpu = cpus[0], cpus[-1]
        self.loop = [str(build / "tools/fault_loop"), str(faults)]
        self.file = folder / "bench.data"

    def start_target(self) -> "subprocess.Popen[str]":
        target = start_on(self.target_cpu, self.loop)
        if not read_line(target.stdout):
            sys.exit(read_line(target.stderr))
        return target

    def alone(self) -> float:
        return float(self.start_target().communicate("\n")[0])

    def beside(self, tool: Tool) -> Run:
        target = self.start_target()
        recorder = tool.attach(self.tool_cpu, target.pid, self.file)
        start_up_ns = cpu_ns_so_far(recorder.pid)
        target_ns = float(target.communicate("\n")[0])
        # The usage covers every thread, io_uring's workers included.
        _, recorder.returncode, usage = os.wait4(recorder.pid, 0)
        consumer_ns = (usage.ru_utime + usage.ru_stime) * 1e9 - start_up_ns
        run = Run(target_ns, consumer_ns, self.file.stat().st_size, *tool.count(self.file))
        self.file.unlink()
        return run


def with_spread(values: list[float], decimals: int) -> str:
    median, least, most = (f"{f(values):.{decimals}f}" for f in (statistics.median, min, max))
    return f"{median} ({least} to {most})"


def print_table(alone: list[float], ours: list[Run], peer: list[Run]) -> None:
    base = statistics.median(alone)
    measures: list[tuple[str, int, Callable[[Run], float]]] = [
        ("Cost to the target, ns per fault", 0, lambda run: run.target_ns - base),
        ("Consumer CPU, ns per sample", 0, lambda run: run.consumer_ns / run.kept),
        ("Bytes per sample", 2, lambda run: run.file_bytes / run.kept),
        ("Samples kept", 0, lambda run: run.kept),
        ("Samples lost", 0, lambda run: run.lost),
    ]
    print(f"The target alone: {with_spread(alone, 0)} ns per fault\n")
    print(f"| Measure | {Addrtop.name} | {Perf.name} | Ratio |\n|---|---|---|---|")
    for name, decimals, measure in measures:
        left, right = ([measure(run) for run in runs] for runs in (ours, peer))
        divisor = statistics.median(right)
        ratio = f"{statistics.median(left) / divisor:.2f}" if divisor > 0 else "-"
        print(f"| {name} | {with_spread(left, decimals)} | {with_spread(right, decimals)} | {ratio} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--faults", type=int, default=1_024_000, help="in each run")
    parser.add_argument("--runs", type=int, default=7, help="of each tool")
    options = parser.parse_args()

    perf_version = output_of(["perf", "--version"]).strip()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, {perf_version}")
    print(f"{' '.join(EVENT)} on {options.faults:,} faults; medians of {options.runs} runs")
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        bench = Bench(options.build, options.faults, Path(folder))
        addrtop = Addrtop(options.build / "addrtop")
        rounds = [
            (bench.alone(), bench.beside(addrtop), bench.beside(Perf()))
            for _ in range(options.runs)
        ]
    print_table([r[0] for r in rounds], [r[1] for r in rounds], [r[2] for r in rounds])


if __name__ == "__main__":
    main()
