"""How many of the timer's samples get an address, and how many of those are right.

Each program is sampled first, and then single-stepped; docs/timer.md has the method.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from builds import PROGRAMS as SOURCES
from commands import free_port, output_of, percent, print_heading, print_row, running

WORKLOADS = ["atomic", "sharing", "gather", "hash", "stream", "chase"]
BUILDS = [
    f"{compiler}-{layout}{symbols}"
    for compiler in ("gcc", "clang")
    for layout in ("pie", "fixed")
    for symbols in ("", "-stripped")
]
GIVEN = ("exact", "branch-target", "inferred", "reread")
DICT_LOOKUPS = """
import random
table = {key: key for key in range(2_000_000)}
keys = random.sample(range(len(table)), 500_000)
print("ready", flush=True)
while True:
    total = 0
    for key in keys:
        total += table[key]
"""

# Starts a program, and gives its process once it is at work.
Starter = Callable[[], AbstractContextManager[subprocess.Popen[str]]]


@contextmanager
def redis() -> Iterator[subprocess.Popen[str]]:
    port = str(free_port())
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-P", "64", "-r", "2000000"]
    with running(server, "Ready to accept") as process:
        subprocess.run([*load, "-t", "set", "-n", "2000000"], check=True, capture_output=True)
        with running([*load, "-t", "get", "-l"]):
            yield process


@contextmanager
def xz() -> Iterator[subprocess.Popen[str]]:
    with running(["xz", "-6", "-T1", "-c", *["/usr/bin/python3"] * 100, "-f"]) as process:
        time.sleep(0.5)
        yield process


@contextmanager
def go(sources: list[str], says: str) -> Iterator[subprocess.Popen[str]]:
    with tempfile.TemporaryDirectory() as folder:
        output_of(["go", "build", "-ldflags=-s", "-o", f"{folder}/program", *sources], SOURCES)
        with running([f"{folder}/program"], says) as process:
            print("work 600000", file=process.stdin, flush=True)
            yield process


@dataclass
class Tally:
    samples: Counter[str] = field(default_factory=Counter)  # by recovery
    steps: Counter[str] = field(default_factory=Counter)
    right_steps: Counter[str] = field(default_factory=Counter)
    stepped_samples: int = 0
    right_samples: float = 0
    least_coverage: float = 1


def measure(build: Path, start: Starter, milliseconds: int, windows: int, tally: Tally) -> None:
    addrtop = str(build / "addrtop")
    stepper = str(build / "tests/workloads/patterns/stepper")
    with tempfile.TemporaryDirectory() as folder, start() as process:
        record = [addrtop, "record", "--source", "timer", "-F", "4001", "-p", str(process.pid)]
        output_of([*record, "--duration", f"{milliseconds}ms"], folder)
        stepped = output_of([stepper, str(process.pid), str(windows), "400"], folder)
        trace = [addrtop, "trace", "-i", "addrtop.data", "--filter", "!kernel", "--format", "csv"]
        rows = list(csv.DictReader(output_of([*trace, "--fields", "ip,recovery"], folder)))

    samples = Counter((row["ip"], row["recovery"]) for row in rows)
    tally.samples.update(row["recovery"] for row in rows)
    coverage = sum(row["recovery"] in GIVEN for row in rows) / len(rows)
    tally.least_coverage = min(tally.least_coverage, coverage)
    for ip, recovery, right, wrong in map(str.split, stepped):
        steps = int(right) + int(wrong)
        tally.steps[recovery] += steps
        tally.right_steps[recovery] += int(right)
        tally.stepped_samples += samples[ip, recovery]
        tally.right_samples += samples[ip, recovery] * int(right) / steps


def print_tables(tallies: dict[str, Tally]) -> None:
    print_heading("Coverage", "Samples", "Address", "Worst build", "Less certain", "Most others")
    for name, tally in tallies.items():
        total = tally.samples.total()
        reasons = [each for each in tally.samples.most_common() if each[0] not in GIVEN]
        print_row(
            name,
            f"{total:,}",
            percent(sum(tally.samples[recovery] for recovery in GIVEN), total),
            percent(tally.least_coverage, 1) if name in WORKLOADS else "-",
            percent(sum(tally.samples[recovery] for recovery in GIVEN[1:]), total),
            ", ".join(f"{percent(count, total)} `{reason}`" for reason, count in reasons[:2]),
        )
    print()
    print_heading("Precision", *(f"`{each}` steps" for each in GIVEN), "Samples right", "Checked")
    for name, tally in tallies.items():
        print_row(
            name,
            *(f"{tally.right_steps[each]:,} of {tally.steps[each]:,}" if tally.steps[each] else "-" for each in GIVEN),
            percent(tally.right_samples, tally.stepped_samples),
            percent(tally.stepped_samples, sum(tally.samples[each] for each in GIVEN)),
        )


PROGRAMS: dict[str, Starter] = {
    "redis-server": redis,
    "xz": xz,
    "python3": partial(running, ["/usr/bin/python3", "-c", DICT_LOOKUPS], "ready"),
    "java": partial(running, ["java", SOURCES / "Orders.java"], "ready"),
    "node": partial(running, ["node", SOURCES / "feeds.js"], "ready"),
    "go-search": partial(go, ["search.go", "search_census.go"], "done"),
    "go-pointers": partial(go, ["pointers.go"], "ready"),
}
CASES = [*WORKLOADS, *PROGRAMS]


def print_address_tables(build: Path, names: list[str]) -> None:
    tallies = {name: Tally() for name in names}
    for name, tally in tallies.items():
        print(f"measuring {name}", file=sys.stderr)
        if name in PROGRAMS:
            measure(build, PROGRAMS[name], 4000, 200, tally)
            continue
        for variant in BUILDS:
            command = [f"{build}/tests/workloads/patterns/patterns-{variant}", name, "600000"]
            measure(build, partial(running, command, "ready"), 200, 5, tally)
    print_tables(tallies)
