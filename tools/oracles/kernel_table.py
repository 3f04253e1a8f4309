"""How many of the timer's samples in the kernel get an address, and whether it is a known one."""

import csv
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from builds import PROGRAMS
from commands import output_of, percent, print_heading, print_row, running

KERNEL_CASES = ["faults", "loopback", "copies", "getppid"]
KERNEL_HALF = 1 << 63
KERNEL_IMAGE = range(0xFFFFFFFF80000000, 0xFFFFFFFFC0000000)
# All that getppid() reads and writes, apart from the kernel's image: a start and a size, for bpftrace.
GETPPID_DATA = [
    ("curtask", "sizeof(struct task_struct)"),
    ("curtask->stack", "16384"),
    ("curtask->thread_pid", "sizeof(struct pid) + 64"),
    ("curtask->nsproxy->pid_ns_for_children", "sizeof(struct pid_namespace)"),
    ("curtask->real_parent", "sizeof(struct task_struct)"),
    ("curtask->real_parent->signal", "sizeof(struct signal_struct)"),
    ("curtask->real_parent->thread_pid", "sizeof(struct pid) + 64"),
    # The CPU's variables, which lie around its run queue.
    ("(uint64)curtask->se.cfs_rq->rq - 262144", "327680"),
]

Row = dict[str, str]


def getppid_data(pid: int) -> list[range]:
    prints = "".join(f'printf("data %lu %lu\\n", {start}, {size}); ' for start, size in GETPPID_DATA)
    lines = output_of(["bpftrace", "-e", f"profile:hz:99 /pid == {pid}/ {{ {prints} exit(); }}"])
    found = [line.split()[1:] for line in lines if line.startswith("data ")]
    return [KERNEL_IMAGE, *(range(int(start), int(start) + int(size)) for start, size in found)]


def sample_kernel(build: Path, pid: int) -> list[Row]:
    addrtop = build / "addrtop"
    with tempfile.TemporaryDirectory() as folder:
        output_of([addrtop, "record", "--source", "timer", "-F", "4001", "-p", str(pid), "--duration", "3s"], folder)
        trace = ["trace", "-i", "addrtop.data", "--filter", "kernel", "--fields", "addr,op,recovery"]
        return list(csv.DictReader(output_of([addrtop, *trace, "--format", "csv"], folder)))


def judge(name: str, pid: int, buffers: dict[str, list[int]], rows: list[Row]) -> list[bool]:
    """A verdict for each sample whose address the workload knows."""
    accesses = [(int(row["addr"], 16), row["op"]) for row in rows if row["addr"]]
    if name == "getppid":
        known = getppid_data(pid)
        return [any(address in data for data in known) for address, _ in accesses]
    sides = {operation: range(*bounds) for operation, bounds in buffers.items()}
    return [address in sides.get(op, ()) for address, op in accesses if sides and address < KERNEL_HALF]


def print_kernel_table(build: Path, names: list[str]) -> None:
    print_heading("Kernel", "Samples", "`interrupts-off`", "Address, of the rest", "`kernel-likely`", "Right")
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        with running(["/usr/bin/python3", PROGRAMS / "system_calls.py", name], "ready") as process:
            buffers = json.loads(next(iter(process.stdout or [])))
            rows = sample_kernel(build, process.pid)
            verdicts = judge(name, process.pid, buffers, rows)
        samples = Counter(row["recovery"] for row in rows)
        rest = len(rows) - samples["interrupts-off"]
        print_row(
            name,
            f"{len(rows):,}",
            percent(samples["interrupts-off"], len(rows)),
            percent(sum(row["addr"] != "" for row in rows), rest),
            percent(samples["kernel-likely"], rest),
            f"{sum(verdicts):,} of {len(verdicts):,}" if verdicts else "-",
        )
