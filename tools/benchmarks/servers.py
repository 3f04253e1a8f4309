"""What sampling costs servers that sleep between requests, as their CPU time for each request."""

import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from harness import Bench, Child, Command, cpu_ns_of, print_row, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SETTLING_SECONDS = 0.02
MOMENT_SECONDS = 0.06


@dataclass
class Server:
    """One that is under a steady load."""

    name: str
    pid: int
    requests: Callable[[], float]  # so far

    def __post_init__(self) -> None:
        self.pids = [self.pid, *map(int, Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split())]

    def cpu_ns(self) -> int:
        return sum(map(cpu_ns_of, self.pids))

    def request_ns(self) -> float:
        """The CPU time of a request, over the next moment."""
        time.sleep(SETTLING_SECONDS)
        cpu_ns, requests = self.cpu_ns(), self.requests()
        time.sleep(MOMENT_SECONDS)
        return (self.cpu_ns() - cpu_ns) / (self.requests() - requests)


def exchanges_on_loopback() -> float:
    return int(Path("/sys/class/net/lo/statistics/rx_packets").read_text()) / 2


def tasks_started() -> float:
    return int(re.findall(r"^processes (\d+)", Path("/proc/stat").read_text(), re.MULTILINE)[0])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Command, cpu: int, ending: signal.Signals = signal.SIGTERM) -> Iterator[Child]:
    child = Child(command, cpu)
    try:
        yield child
    finally:
        if child.process.poll() is None:
            os.kill(child.pid, ending)
            child.process.communicate()


@contextmanager
def redis(bench: Bench) -> Iterator[Server]:
    port = free_port()
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], bench.target_cpu) as server:
        server.await_output("Ready to accept")
        client: Command = ["redis-benchmark", "-p", port, "-c", 1, "-t", "set", "-r", 100_000, "--csv"]
        run([*client, "-P", 100, "-n", 500_000])
        with running([*client, "-n", 2_000_000_000], bench.target_cpu):
            time.sleep(0.3)
            yield Server("Redis, not pipelined", server.pid, exchanges_on_loopback)


@contextmanager
def postgres(bench: Bench) -> Iterator[Server]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        create: Command = [*NOBODY, programs / "initdb", "--no-sync", "-D", folder, "-U", "bench"]
        subprocess.run(list(map(str, create)), cwd="/", check=True, capture_output=True)
        settings: Command = ["-p", port, "-k", folder, "-c", "listen_addresses=127.0.0.1", "-c", "autovacuum=off"]
        with running([*NOBODY, programs / "postgres", "-D", folder, *settings], bench.target_cpu) as server:
            server.await_message("ready to accept")
            client: Command = [programs / "pgbench", "-h", "127.0.0.1", "-p", port, "-U", "bench"]
            run([*client, "-i", "-q", "-s", 2, "postgres"])
            with running([*client, "-n", "-S", "-M", "prepared", "-c", 4, "-T", 86_400, "postgres"], bench.target_cpu):
                time.sleep(1)
                yield Server("PostgreSQL, `pgbench -S`", server.pid, exchanges_on_loopback)


@contextmanager
def thread_for_each_request(bench: Bench) -> Iterator[Server]:
    with running([bench.program("server"), "threads", 2_000_000_000, 60], bench.target_cpu) as server:
        server.await_output("ready")
        server.send()
        yield Server("A thread for each request", server.pid, tasks_started)


def estimated_interrupt_ns(port: int) -> float:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        metrics = page.read().decode()
    return float(re.findall(r"^addrtop_interrupt_seconds_total (\S+)", metrics, re.MULTILINE)[0]) * 1e9


def added_by(bench: Bench, server: Server, command: Command, started: str, warming: float, turns: int) -> list[float]:
    """The percentages by which requests got dearer, `warming` seconds after a tool has started. The host's speed
    drifts within a second, so a tool takes many turns, and the last moment of each is held against the first without
    it. A tool that is killed has no closing work between the two."""
    added = []
    for _ in range(turns):
        with running(command, bench.tool_cpu, signal.SIGKILL) as tool:
            tool.await_message(started)
            time.sleep(warming * bench.scale)
            during = server.request_ns()
        added.append(100 * (during / server.request_ns() - 1))
    return added


def agents_accounts(bench: Bench, server: Server) -> tuple[float, float]:
    """The agent's own CPU time, and its estimate of the whole cost, as percentages of the server's. The first seconds
    are not counted, since the agent reads the server's code and names only once."""
    port = free_port()
    with running([bench.addrtop, "agent", "--listen", f"127.0.0.1:{port}", "-p", server.pid], bench.tool_cpu) as agent:
        agent.await_message("listening")
        time.sleep(5 * bench.scale)
        first_estimate_ns = estimated_interrupt_ns(port)
        first_own_ns, first_target_ns = agent.cpu_ns_so_far(), server.cpu_ns()
        time.sleep(5 * bench.runs * bench.scale)
        own_ns, target_ns = agent.cpu_ns_so_far() - first_own_ns, server.cpu_ns() - first_target_ns
        estimate_ns = estimated_interrupt_ns(port) - first_estimate_ns + own_ns
    return 100 * own_ns / target_ns, 100 * estimate_ns / target_ns


def with_interval(values: list[float]) -> str:
    """The median, and about its 95% interval."""
    low, _, high = statistics.quantiles(values, n=4) if len(values) > 1 else values * 3
    return f"{statistics.median(values):.2f} ± {1.57 * (high - low) / len(values) ** 0.5:.2f}"


def measure(bench: Bench, server: Server) -> None:
    output: Command = ["-o", bench.folder / "server.data"]
    perf: Command = ["perf", "record", "-v", "-e", "cpu-clock", "-F", 997, "--no-buildid", "--no-bpf-event", *output]
    # perf follows only the children that are born after it has attached.
    perf_on_tasks: Command = [*perf, "-p", ",".join(map(str, server.pids))]
    perf_on_cpu: Command = [*perf, "--synth=no", "-C", bench.target_cpu]
    record: Command = [bench.addrtop, "record", "--source", "timer", *output, "-p", server.pid]
    agent: Command = [bench.addrtop, "agent", "--listen", "127.0.0.1:0", "-p", server.pid]
    turns = max(1, bench.scaled(2 * bench.runs))

    def print_percentages(what: str, ours: list[float], peer: str, its: list[float]) -> None:
        figure = with_interval(its) if len(its) > 1 else f"{its[0]:.2f}"
        ratio = statistics.median(ours) / statistics.median(its)
        print(f"| {server.name}: {what}, % | {with_interval(ours)} | {peer} | {figure} | {ratio:.2f} |", flush=True)

    print_row(f"{server.name}: µs of CPU for a request, alone", [server.request_ns() / 1000 for _ in range(bench.runs)])
    by_perf = added_by(bench, server, perf_on_tasks, "mmap size", 0.1, turns)
    by_floor = added_by(bench, server, perf_on_cpu, "mmap size", 0.1, 3 * turns)
    by_record = added_by(bench, server, record, ", path ", 0.4, 3 * turns)
    print_percentages("added by `record -p`", by_record, "`perf record -p`", by_perf)
    print_percentages("the same", by_record, "`perf record -C`, the kernel's floor", by_floor)
    own, estimate = agents_accounts(bench, server)
    by_agent = [added + own for added in added_by(bench, server, agent, "listening", 2, 2 * turns)]
    print_percentages("added by `agent -p`, with its own CPU time", by_agent, "its own estimate", [estimate])
    print(f"| {server.name}: of that the agent's own CPU time, % | {own:.2f} |  |  |  |", flush=True)


def servers_job(bench: Bench) -> None:
    """A server and its client share one CPU. The sampler has the other, and so do we."""
    usual_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {bench.tool_cpu})
    try:
        for start in (redis, postgres, thread_for_each_request):
            with start(bench) as server:
                measure(bench, server)
    finally:
        os.sched_setaffinity(0, usual_cpus)
