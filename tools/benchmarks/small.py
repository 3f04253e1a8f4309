"""What the live view and a read of counters cost."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from functools import partial
from pathlib import Path

from harness import Bench, Child, cpu_ns_of, print_row, run

BUSY = """
import random
table = {key: key for key in range(1_000_000)}
keys = random.sample(range(1_000_000), 1_000_000)
print("ready", flush=True)
while True:
    sum(table[key] for key in keys)
"""
SETTLING_S, WATCHING_S = 1.5, 4


def drain(terminal: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            os.read(terminal, 1 << 16)


def watch(bench: Bench, pid: int) -> tuple[float, float]:
    """The percentage of a core, and the peak RSS in MiB."""
    terminal, screen = pty.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
    command = ["taskset", "-c", str(bench.tool_cpu), str(bench.addrtop), "top", "-p", str(pid)]
    environment = {**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8"}
    top = subprocess.Popen(command, stdin=screen, stdout=screen, stderr=screen, env=environment)
    drain(terminal, SETTLING_S)
    before = cpu_ns_of(top.pid)
    drain(terminal, WATCHING_S)
    if top.poll() is not None:
        sys.exit("top did not run")
    share = (cpu_ns_of(top.pid) - before) / (WATCHING_S * 1e9)
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{top.pid}/status").read_text())[0]
    top.terminate()
    drain(terminal, 0.3)
    top.wait()
    os.close(terminal)
    os.close(screen)
    return 100 * share, int(peak_kib) / 1024


def top_job(bench: Bench) -> None:
    """The target is the distribution's Python, whose debug information is not installed."""
    target = Child(["/usr/bin/python3", "-c", BUSY], bench.target_cpu)
    target.await_output("ready")
    try:
        (runs,) = bench.interleave(partial(watch, bench, target.pid))
    finally:
        os.kill(target.pid, signal.SIGKILL)
    print_row("`top` on a busy process: % of a core", [share for share, _ in runs])
    print_row("`top` on a busy process: peak RSS, MiB", [peak for _, peak in runs])


def read_job(bench: Bench) -> None:
    (runs,) = bench.interleave(partial(run, [bench.program("read_cost")], bench.tool_cpu))
    ours, bare = ([float(usage.output.split()[side]) for usage in runs] for side in (0, 1))
    print_row("Read an event set: ns", ours, "a bare `read()`", bare)
