"""Prints how many of the timer's samples get an address, and how many of those are right.

Each program is sampled first, and then single-stepped; docs/timer.md has the method.
"""

import argparse
import csv
import socket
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

WORKLOADS = ["atomic", "sharing", "gather", "hash", "stream", "chase"]
BUILDS = [
    f"{compiler}-{layout}{symbols}"
    for compiler in ("gcc", "clang")
    for layout in ("pie", "fixed")
    for symbols in ("", "-stripped")
]
GIVEN = ("exact", "branch-target")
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

# Starts a program, and gives its pid once it is at work.
Starter = Callable[[], AbstractContextManager[int]]


@contextmanager
def running(command: list[str], says: str | None = None) -> Iterator[int]:
    output = subprocess.PIPE if says else subprocess.DEVNULL
    with subprocess.Popen(command, stdout=output, text=True) as process:
        try:
            if says and process.stdout and not any(says in line for line in process.stdout):
                sys.exit(f"{command[0]} ended before it was ready")
            yield process.pid
        finally:
            process.kill()


@contextmanager
def redis() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-P", "64", "-r", "2000000"]
    with running(server, "Ready to accept") as pid:
        subprocess.run([*load, "-t", "set", "-n", "2000000"], check=True, capture_output=True)
        with running([*load, "-t", "get", "-l"]):
            yield pid


@contextmanager
def xz() -> Iterator[int]:
    with running(["xz", "-6", "-T1", "-c", *["/usr/bin/python3"] * 100, "-f"]) as pid:
        time.sleep(0.5)
        yield pid


@dataclass
class Tally:
    samples: Counter[str] = field(default_factory=Counter)  # by recovery
    steps: Counter[str] = field(default_factory=Counter)
    right_steps: Counter[str] = field(default_factory=Counter)
    stepped_samples: int = 0
    right_samples: float = 0
    least_coverage: float = 1


def output_of(command: list[str], folder: str) -> list[str]:
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(finished.stderr)
    return finished.stdout.splitlines()


def measure(build: Path, start: Starter, milliseconds: int, windows: int, tally: Tally) -> None:
    addrtop = str(build / "addrtop")
    stepper = str(build / "tests/workloads/patterns/stepper")
    with tempfile.TemporaryDirectory() as folder, start() as pid:
        record = [addrtop, "record", "--source", "timer", "-F", "4001", "-p", str(pid)]
        output_of([*record, "--duration", f"{milliseconds}ms"], folder)
        stepped = output_of([stepper, str(pid), str(windows), "400"], folder)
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


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def print_tables(tallies: dict[str, Tally]) -> None:
    print_row("Coverage", "Samples", "Address", "Worst build", "`branch-target`", "Most others")
    print("|---" * 6 + "|")
    for name, tally in tallies.items():
        total = tally.samples.total()
        reasons = [each for each in tally.samples.most_common() if each[0] not in GIVEN]
        print_row(
            name,
            f"{total:,}",
            percent(sum(tally.samples[recovery] for recovery in GIVEN), total),
            percent(tally.least_coverage, 1) if name in WORKLOADS else "-",
            percent(tally.samples["branch-target"], total),
            ", ".join(f"{percent(count, total)} `{reason}`" for reason, count in reasons[:2]),
        )
    print()
    print_row("Precision", "`exact` steps", "`branch-target` steps", "Samples right", "Checked")
    print("|---" * 5 + "|")
    for name, tally in tallies.items():
        print_row(
            name,
            *(f"{tally.right_steps[each]:,} of {tally.steps[each]:,}" for each in GIVEN),
            percent(tally.right_samples, tally.stepped_samples),
            percent(tally.stepped_samples, sum(tally.samples[each] for each in GIVEN)),
        )


def main() -> None:
    programs: dict[str, Starter] = {
        "redis-server": redis,
        "xz": xz,
        "python3": partial(running, ["/usr/bin/python3", "-c", DICT_LOOKUPS], "ready"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--only", choices=[*WORKLOADS, *programs], help="one case")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    tallies = {name: Tally() for name in [*WORKLOADS, *programs] if arguments.only in (None, name)}
    for name, tally in tallies.items():
        print(f"measuring {name}", file=sys.stderr)
        if name in programs:
            measure(build, programs[name], 2000, 200, tally)
            continue
        for variant in BUILDS:
            command = [f"{build}/tests/workloads/patterns/patterns-{variant}", name, "600000"]
            measure(build, partial(running, command, "ready"), 200, 5, tally)
    print_tables(tallies)


if __name__ == "__main__":
    main()
