"""What --budget really costs a workload that times its own steps, and what it makes of its 80/20 split."""

import csv
import os
import signal
import statistics
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from goals import Goal
from harness import Bench, Child, Command, print_row, run

ROUNDS = 5
# Chosen so that each source costs about 15% without a budget, in a virtual machine.
SOURCES: dict[str, tuple[Command, str, int]] = {
    "timer": (["--source", "timer", "-F", 20_011], "spin", 4000),
    "faults": (["--source", "faults"], "fault", 2500),
}
WORK = 3_000_000_000  # multiplications in a run, which take about three seconds


@dataclass
class Run:
    step_ns: float
    quick_step_ns: float  # the median of its moment, which a budgeted sampler leaves alone
    consumer_share: float = 0
    major_share: float = 0


def measure(bench: Bench, source: str, budget: str | None, total_work: int) -> Run:
    """Without a `budget` there is no sampler; 100% is one without a limit."""
    flags, kind, work = SOURCES[source]
    file = bench.folder / "budget.data"
    target = Child([bench.program("steps"), kind, bench.scaled(total_work // work), work, "wait"], bench.target_cpu)
    target.await_output("ready")
    tool = None
    if budget:
        record: Command = [bench.addrtop, "record", *flags, "--budget", budget, "-o", file]
        tool = Child([*record, "-p", target.pid], bench.tool_cpu)
        tool.await_message(", path ")
    set_up_ns = tool.cpu_ns_so_far() if tool else 0
    target.send()
    cpu_ns, count, total, quick = map(int, target.read_line().split()[1:])
    result = Run(total / count, quick / count)
    if tool:
        result.consumer_share = (tool.cpu_ns_so_far() - set_up_ns) / cpu_ns
    target.send()
    target.finish()
    if tool:
        tool.finish()
    if tool and budget != "100%":
        traced = run([bench.addrtop, "trace", "-i", file, "--format", "csv", "--fields", "function,period"])
        weights: Counter[str] = Counter()
        for row in csv.DictReader(traced.output.splitlines()):
            weights[row["function"]] += int(row["period"])
        result.major_share = weights["major_part"] / (weights["major_part"] + weights["minor_part"])
    return result


def budget_job(bench: Bench) -> None:
    bench = replace(bench, runs=min(bench.runs, ROUNDS))
    for source in SOURCES:
        contenders = [(None, WORK), ("100%", WORK // 6), ("1%", WORK), ("3%", WORK)]
        alone, unchecked, *budgeted = bench.interleave(*(partial(measure, bench, source, *each) for each in contenders))
        step_ns = statistics.median(each.step_ns for each in alone)
        noise = statistics.median(each.step_ns / each.quick_step_ns for each in alone)
        print_row(f"{source} without a budget: steps longer by, %", [100 * (each.step_ns / step_ns - 1) for each in unchecked])
        for budget, runs in zip(("1%", "3%"), budgeted):
            job = f"{source}, budget {budget}"
            costs = [100 * (each.step_ns / each.quick_step_ns - noise + each.consumer_share) for each in runs]
            print_row(f"{job}: slowdown and consumer, %", costs, "the budget", [float(budget[:-1])])
            print_row(f"{job}: of that the consumer, %", [100 * each.consumer_share for each in runs])
            print_row(f"{job}: median step, ns", [each.quick_step_ns for each in runs], "no sampler", [each.quick_step_ns for each in alone])
            print_row(f"{job}: the major part, %", [100 * each.major_share for each in runs], "the truth", [80])


def agent_job(bench: Bench) -> None:
    """The default agent's own CPU time beside a program that keeps one CPU busy."""
    target = Child([bench.program("steps"), "spin", 1 << 30, 4000, "wait"], bench.target_cpu)
    target.await_output("ready")
    target.send()

    def own_share(*flags: str) -> float:
        agent = Child([bench.addrtop, "agent", *flags, "--listen", "127.0.0.1:0", "-p", target.pid], bench.tool_cpu)
        agent.await_message("listening")
        # At first it reads the target's code and names, which it does only once.
        time.sleep(3)
        first_ns, first_age_ns = agent.cpu_ns_so_far(), agent.age_ns()
        # So it does later for each library that gets its first sample, which would rule a short time.
        time.sleep(20 * bench.scale)
        share = (agent.cpu_ns_so_far() - first_ns) / (agent.age_ns() - first_age_ns)
        os.kill(agent.pid, signal.SIGINT)
        agent.finish()
        return 100 * share

    try:
        ours, idle = replace(bench, runs=min(bench.runs, 3)).interleave(own_share, partial(own_share, "--filter", "pid == 1"))
    finally:
        os.kill(target.pid, signal.SIGKILL)
    job, floor = "The agent's own time beside a busy target, % of a CPU", "the agent without any sample"
    print_row(job, ours, floor, idle)
    bench.goals.append(Goal(job, 0.15, statistics.median(ours), statistics.median(idle), floor))


def churn_job(bench: Bench) -> None:
    """The agent beside a target that does nothing but start short-lived programs."""
    processes = bench.scaled(3000)

    def watch() -> tuple[float, float]:
        target = Child([bench.program("service"), "spawn", processes], bench.target_cpu)
        target.await_output("done 0")
        flags: Command = ["--source", "timer,faults", "--listen", "127.0.0.1:0", "-p", target.pid]
        agent = Child([bench.addrtop, "agent", *flags], bench.tool_cpu)
        agent.await_message("listening")
        # In the first round the agent reads the code of the program and the kernel, which it does only once.
        target.send()
        target.await_output("done 1")
        set_up_ns = agent.cpu_ns_so_far()
        target.send()
        target.await_output("done 2")
        agent_ns = agent.cpu_ns_so_far() - set_up_ns
        assert target.process.stdin is not None
        target.process.stdin.close()
        target_ns = target.finish().cpu_ns
        agent.finish()
        return agent_ns / processes / 1000, target_ns / (2 * processes) / 1000

    (runs,) = replace(bench, runs=min(bench.runs, 3)).interleave(watch)
    ours, its = zip(*runs)
    print_row("Agent beside a loop of fork and exec: µs of CPU a process", ours, "the loop", its)
