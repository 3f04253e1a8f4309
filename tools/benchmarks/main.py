"""Measures addrtop beside its peers, interleaved in one run, and prints a Markdown table."""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import budget
import consumers
import faults
import files
import layout_advice
import members
import page_advice
import servers
import sharing_advice
import small
from goals import Goal, print_goals
from harness import Bench, print_heading, run

JOBS = {
    "filter": faults.filter_job,
    "aggregate": faults.aggregate_job,
    "record": faults.record_job,
    "variants": faults.variants_job,
    "shards": faults.shards_job,
    "start-up": faults.start_up_job,
    "budget": budget.budget_job,
    "agent": budget.agent_job,
    "servers": servers.servers_job,
    "churn": budget.churn_job,
    "replay": files.replay_job,
    "report": files.report_job,
    "sharing-advice": sharing_advice.sharing_advice_job,
    "members": members.members_job,
    "scaling": files.scaling_job,
    "default-report": consumers.default_report_job,
    "one-consumer": consumers.one_consumer_job,
    "layout-advice": layout_advice.layout_advice_job,
    "spe": files.spe_job,
    "top": small.top_job,
    "read": small.read_job,
    "page-advice": page_advice.page_advice_job,
}


def describe_host() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = [run([peer, "--version"]).output.strip() for peer in ("perf", "bpftrace")]
    cpus = f"{os.cpu_count()} CPUs ({models[0] if models else platform.machine()})"
    return ", ".join([cpus, f"Linux {platform.release()}", *peers])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of: {' '.join(JOBS)} (all)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=7, help="of each tool (7)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each job's size")
    parser.add_argument("--new-perf", default="perf", metavar="PATH", help="perf 6.12 or later, for members (perf)")
    options = parser.parse_args()
    if unknown := [job for job in options.jobs if job not in JOBS]:
        parser.error(f"unknown job '{unknown[0]}'; choose from: {' '.join(JOBS)}")
    if options.runs < 1 or options.scale < 0.01:
        parser.error("give --runs 1 or more, and --scale 0.01 or more")
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("the benchmark needs two CPUs")

    print(f"{describe_host()}; medians of {options.runs} runs\n")
    print_heading()
    goals: list[Goal] = []
    for job in options.jobs or JOBS:
        with tempfile.TemporaryDirectory(dir=options.build) as folder:
            sizes = options.runs, options.scale
            JOBS[job](Bench(options.build, Path(folder).resolve(), *sizes, cpus[0], cpus[-1], options.new_perf, goals))
    print_goals(goals)


if __name__ == "__main__":
    main()
