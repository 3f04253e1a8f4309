"""Each tool samples every page fault of a loop. The loop has one CPU, and the tool another."""

import json
import os
import re
import signal
import statistics
import subprocess
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable

from goals import Goal, ratio
from harness import MIB, Bench, Child, Command, print_row, print_skipped, run

EVENT = ["-e", "page-faults", "-c", "1"]
FAULTS = 1_024_000


@dataclass
class Tool:
    attach: Callable[[int], Child]  # returns once it samples that pid
    count: Callable[[str], int]  # the samples that it has seen through, given its output
    needs_interrupt: bool = False


@dataclass
class Cost:
    target_ns: float
    consumer_ns: float = 0
    file_bytes: float = 0
    peak_mib: float = 0
    missing: float = 0
    first_thread_ns: float = 0


class FaultLoop:
    def __init__(self, bench: Bench, pattern: str, has_goals: bool = False) -> None:
        # The goals turn on a few ns, which is less than the runs differ by.
        self.bench = replace(bench, runs=3 * bench.runs) if has_goals else bench
        self.pattern = pattern
        self.faults = bench.scaled(FAULTS)
        self.file: Path = bench.folder / "faults.data"

    def start(self, command: Command, ready: str) -> Child:
        tool = Child(command, self.bench.tool_cpu)
        tool.await_message(ready)
        return tool

    def addrtop(self, *flags: str) -> Tool:
        def count(_output: str) -> int:
            report = [self.bench.addrtop, "report", "-i", self.file, "--by", "pid"]
            totals = json.loads(run([*map(str, report), "--format", "json"]).output)["totals"]
            return int(totals["seen"] - totals["lost"])

        record: Command = [self.bench.addrtop, "record", *EVENT, *flags, "-o", self.file]
        return Tool(lambda pid: self.start([*record, "-p", pid], ", path "), count)

    def perf(self, *flags: str, program: str = "perf") -> Tool:
        def attach(pid: int) -> Child:
            fields = ["-d", "-W", "--sample-cpu"]
            no_extra_work = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
            on_command = ["-D", "-1", "--control", "fd:0,1"]
            record = [program, "record", *EVENT, *flags, *fields, *no_extra_work, *on_command]
            tool = Child([*record, "-p", pid, "-o", self.file], self.bench.tool_cpu)
            tool.send("enable")
            tool.await_output("ack")
            return tool

        def count(_output: str) -> int:
            if "--filter" in flags:
                return self.faults
            stats = run([program, "report", "-f", "--stats", "-i", self.file]).output
            return int(re.findall(r" SAMPLE events:\s+(\d+)", stats)[0])

        return Tool(attach, count)

    def floor(self, job: str) -> Tool:
        program = self.bench.program("bpf_floor")
        return Tool(lambda pid: self.start([program, job, pid, self.file], "ready"), lambda _: self.faults)

    def bpftrace(self) -> Tool:
        def attach(pid: int) -> Child:
            counter = f"software:page-faults:1 /pid == {pid}/ {{ @[pid, ctx->addr >> 12] = count(); }}"
            # Unlike BEGIN, a timer fires only once every probe is attached.
            herald = 'interval:ms:100 /!@told/ { @told = 1; printf("ready\\n"); }'
            roomy = ["env", "BPFTRACE_MAP_KEYS_MAX=65536", "bpftrace", "-B", "line"]
            tool = Child([*roomy, "-e", counter + herald], self.bench.tool_cpu)
            tool.await_output("ready")
            return tool

        def count(output: str) -> int:
            return sum(map(int, re.findall(r"^@\[.*\]: (\d+)$", output, re.MULTILINE)))

        return Tool(attach, count, needs_interrupt=True)

    def measure(self, tool: Tool | None) -> Cost:
        loop: Command = [self.bench.program("fault_loop"), self.faults, self.pattern]
        target = Child(loop, self.bench.target_cpu)
        target.await_output("ready")
        if tool is None:
            target.send("\n")
            return Cost(float(target.finish().output))
        sampler = tool.attach(target.pid)
        start_up_ns, first_thread_ns = sampler.cpu_ns_so_far(), -sampler.first_thread_ns()
        target.send()
        target_ns = float(target.read_line())
        first_thread_ns += sampler.first_thread_ns()
        target.send()
        target.finish()
        if tool.needs_interrupt:
            os.kill(sampler.pid, signal.SIGINT)
        usage = sampler.finish()
        samples = tool.count(usage.output)
        size = self.file.stat().st_size if self.file.exists() else 0
        self.file.unlink(missing_ok=True)
        consumer_ns = (usage.cpu_ns - start_up_ns) / samples
        missing = max(0, self.faults - samples)
        peak_mib = usage.peak_bytes / MIB
        return Cost(target_ns, consumer_ns, size / samples, peak_mib, missing, first_thread_ns / samples)

    def compare(self, *tools: Tool) -> list[list[Cost]]:
        """The target's time is then what each tool added to it."""
        alone, *costs = self.bench.interleave(*(partial(self.measure, t) for t in (None, *tools)))
        base = statistics.median(cost.target_ns for cost in alone)
        for runs in costs:
            for cost in runs:
                cost.target_ns -= base
        return costs

    def compare_briefly(self, *tools: Tool) -> list[list[Cost]]:
        """Like compare(), for goals that turn on a few ns of the target's time. A guest's speed changes about once a second
        by more than that, so the runs are short and many, and each is held against runs without a tool just before and after."""
        brief = copy(self)
        brief.faults = self.faults // 8

        def added_by(tool: Tool) -> Cost:
            before, cost, after = brief.measure(None), brief.measure(tool), brief.measure(None)
            return replace(cost, target_ns=cost.target_ns - (before.target_ns + after.target_ns) / 2)

        return replace(self.bench, runs=3 * self.bench.runs).interleave(*(partial(added_by, tool) for tool in tools))


def figures(member: str, runs: list[Cost]) -> list[float]:
    return [getattr(cost, member) for cost in runs]


def print_cost(what: str, member: str, ours: list[Cost], peer: str, its: list[Cost]) -> None:
    print_row(what, figures(member, ours), peer, figures(member, its))


def cost_ratio(member: str, ours: list[Cost], its: list[Cost]) -> float:
    return ratio(figures(member, ours), figures(member, its))


def filter_job(bench: Bench) -> None:
    loop = FaultLoop(bench, "sequential", has_goals=True)
    job, terms = "Filter drops all: ns added to a fault", ("--filter", "addr == 1")
    tools = [loop.addrtop(*terms), loop.floor("drop")]
    trial = [bench.new_perf, "record", *EVENT, *terms, "-d", "-o", str(loop.file), "true"]
    if subprocess.run(trial, capture_output=True).returncode == 0:
        tools.append(loop.perf(*terms, program=bench.new_perf))
    ours, floor, *peers = loop.compare_briefly(*tools)
    print_cost(job, "target_ns", ours, "empty BPF program", floor)
    if peers:
        print_cost(job, "target_ns", ours, "`perf record --filter`", peers[0])
    else:
        print_skipped(job, "this perf has no BPF filters; give another with `--new-perf`")
    bench.goals.append(Goal("Filter that drops all, over an empty BPF program", 1.1, cost_ratio("target_ns", ours, floor)))


def aggregate_job(bench: Bench) -> None:
    for pattern in ("sequential", "scattered"):
        loop = FaultLoop(bench, pattern, has_goals=pattern == "sequential")
        # Scattered faults need a long run to meet each page many times.
        compare = loop.compare_briefly if pattern == "sequential" else loop.compare
        ours, peer, floor = compare(loop.addrtop("--by", "pid,page"), loop.bpftrace(), loop.floor("count"))
        job, least = f"Count by pid and page, {pattern}", "the least program that counts"
        print_cost(f"{job}: ns added to a fault", "target_ns", ours, "bpftrace", peer)
        print_cost(f"{job}: ns added to a fault", "target_ns", ours, least, floor)
        if any(cost.missing for cost in ours + peer):
            print_cost(f"{job}: samples lost", "missing", ours, "bpftrace", peer)
        if pattern == "sequential":
            shares = (cost_ratio("target_ns", each, peer) for each in (ours, floor))
            bench.goals.append(Goal(f"{job}, over bpftrace", 0.6, next(shares), next(shares), least))


def record_job(bench: Bench) -> None:
    least = "the least recorder"
    for pattern in ("sequential", "scattered"):
        loop = FaultLoop(bench, pattern, has_goals=True)
        ours, floor, plain, packed = loop.compare(loop.addrtop(), loop.floor("record"), loop.perf(), loop.perf("-z"))
        job = f"Record all, {pattern}"
        for what, member, peer, its, goal, most in (
            ("ns added to a fault", "target_ns", "`perf record`", plain, "time added", 0.5),
            ("consumer ns a sample", "consumer_ns", "`perf record -z`", packed, "consumer's CPU time", 0.07),
            ("peak RSS, MiB", "peak_mib", "`perf record -z`", packed, "peak memory", 1.0),
        ):
            print_cost(f"{job}: {what}", member, ours, peer, its)
            print_cost(f"{job}: {what}", member, ours, least, floor)
            shares = (cost_ratio(member, each, its) for each in (ours, floor))
            bench.goals.append(Goal(f"{job}: {goal}, over {peer}", most, next(shares), next(shares), least))
        print_cost(f"{job}: bytes a sample", "file_bytes", ours, "`perf record -z`", packed)
        if any(cost.missing for cost in ours + packed):
            print_cost(f"{job}: samples lost", "missing", ours, "`perf record -z`", packed)


def variants_job(bench: Bench) -> None:
    """What the default loop and the default rings cost."""
    loop = FaultLoop(bench, "scattered")
    usual, epoll, small = loop.compare(loop.addrtop(), loop.addrtop("--io", "epoll"), loop.addrtop("--ring-size", "512K"))
    print_cost("Record all, scattered: consumer ns a sample", "consumer_ns", usual, "`--io epoll`", epoll)
    for what, member in (("peak RSS, MiB", "peak_mib"), ("samples lost", "missing")):
        print_cost(f"Record all, scattered: {what}", member, usual, "`--ring-size 512K`, as perf has", small)


def shards_job(bench: Bench) -> None:
    """What more CPUs and more consumers cost."""
    loop = FaultLoop(bench, "scattered")
    tools = loop.addrtop("--consumers", "2"), loop.addrtop(), loop.addrtop("-C", str(bench.target_cpu))
    two, one, one_ring = loop.compare(*tools)
    for what, member in (
        ("consumer ns a sample", "consumer_ns"),
        ("of that in the thread that merges", "first_thread_ns"),
        ("peak RSS, MiB", "peak_mib"),
    ):
        print_cost(f"Record with two consumers, scattered: {what}", member, two, "one consumer", one)
    print_cost("Record on every CPU: peak RSS, MiB", "peak_mib", one, "on one CPU", one_ring)


def start_up_job(bench: Bench) -> None:
    """From the start of a tool to its first line about a fault of a loop that is already running."""
    endless: Command = [bench.program("fault_loop"), 1 << 40, "sequential"]
    target = Child(endless, bench.target_cpu)
    target.await_output("ready")
    target.send()

    def first_line(command: Command) -> float:
        tool = Child(command, bench.tool_cpu)
        tool.await_output("0x")
        took_ms = tool.age_ns() / 1e6
        os.kill(tool.pid, signal.SIGINT)
        tool.finish()
        return took_ms

    rare = 1000
    probe = f'software:page-faults:{rare} /pid == {target.pid}/ {{ printf("0x%lx\\n", ctx->addr); }}'
    trace: Command = [bench.addrtop, "trace", "-e", "page-faults", "-c", rare, "-p", target.pid]
    try:
        ours, named, peer = replace(bench, runs=9 * bench.runs).interleave(
            lambda: first_line([*trace, "--fields", "addr"]),
            lambda: first_line(trace),
            lambda: first_line(["bpftrace", "-B", "line", "-e", probe]),
        )
    finally:
        os.kill(target.pid, signal.SIGKILL)
    print_row("Start-up to the first printed sample: ms", ours, "bpftrace", peer)
    print_row("The same with `trace`'s default columns, which have names: ms", named, "bpftrace", peer)
    bench.goals.append(Goal("Start to first sample, over bpftrace", 0.4, ratio(ours, peer)))
