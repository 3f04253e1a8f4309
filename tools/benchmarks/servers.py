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


@dataclass
class Server:
    name: str
    pid: int
    serve_batch: Callable[[], object]
    requests: int  # in a batch, which takes about half a second


def children_of(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def tree_cpu_ns(pid: int) -> int:
    """With the process's children, living or waited for."""
    waited_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    waited_ns = sum(map(int, waited_ticks)) * 10**9 // os.sysconf("SC_CLK_TCK")
    return cpu_ns_of(pid) + waited_ns + sum(map(cpu_ns_of, children_of(pid)))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def stop(child: Child) -> None:
    os.kill(child.pid, signal.SIGINT)
    child.process.communicate()


@contextmanager
def redis(bench: Bench) -> Iterator[Server]:
    port, requests = free_port(), bench.scaled(30_000)
    server = Child(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], bench.target_cpu)
    server.await_output("Ready to accept")
    client: Command = ["redis-benchmark", "-p", port, "-c", 1, "-t", "set", "-r", 100_000, "-q", "-n", requests]
    try:
        yield Server("Redis, not pipelined", server.pid, lambda: run(client, bench.target_cpu), requests)
    finally:
        stop(server)


@contextmanager
def postgres(bench: Bench) -> Iterator[Server]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    port, requests = free_port(), bench.scaled(12_000)
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        subprocess.run([*NOBODY, programs / "initdb", "-D", folder, "-U", "bench"], cwd="/", check=True, capture_output=True)
        settings: Command = ["-p", port, "-k", folder, "-c", "listen_addresses=127.0.0.1", "-c", "autovacuum=off"]
        server = Child([*NOBODY, programs / "postgres", "-D", folder, *settings], bench.target_cpu)
        server.await_message("ready to accept")
        client: Command = [programs / "pgbench", "-h", "127.0.0.1", "-p", port, "-U", "bench"]
        idle_children = len(children_of(server.pid))

        def serve_batch() -> None:
            run([*client, "-n", "-S", "-M", "prepared", "-c", 4, "-t", requests // 4, "postgres"], bench.target_cpu)
            while len(children_of(server.pid)) > idle_children:
                time.sleep(0.002)

        try:
            run([*client, "-i", "-q", "-s", 2, "postgres"])
            yield Server("PostgreSQL, `pgbench -S`", server.pid, serve_batch, requests)
        finally:
            stop(server)


@contextmanager
def thread_for_each_request(bench: Bench) -> Iterator[Server]:
    requests = bench.scaled(4000)
    server = Child([bench.program("server"), "threads", requests, 60], bench.target_cpu)
    server.await_output("ready")

    def serve_batch() -> None:
        server.send()
        server.await_output("done")

    try:
        yield Server("A thread for each request", server.pid, serve_batch, requests)
    finally:
        stop(server)


def cpu_ns_of_batch(server: Server) -> int:
    before = tree_cpu_ns(server.pid)
    server.serve_batch()
    return tree_cpu_ns(server.pid) - before


def estimated_interrupt_ns(port: int) -> float:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        metrics = page.read().decode()
    return float(re.findall(r"^addrtop_interrupt_seconds_total (\S+)", metrics, re.MULTILINE)[0]) * 1e9


@dataclass
class Sampled:
    target_ns: int
    own_ns: int = 0
    estimate_ns: float = 0


def under_recorder(bench: Bench, server: Server, recorder: Command, started: str) -> Sampled:
    tool = Child([*recorder, "-o", bench.folder / "server.data", "-p", server.pid], bench.tool_cpu)
    tool.await_message(started)
    time.sleep(0.1)
    sampled = Sampled(cpu_ns_of_batch(server))
    stop(tool)
    return sampled


def under_agent(bench: Bench, server: Server) -> Sampled:
    """The first batches are not counted, since the agent reads the server's code and names only once."""
    port = free_port()
    agent = Child([bench.addrtop, "agent", "--listen", f"127.0.0.1:{port}", "-p", server.pid], bench.tool_cpu)
    agent.await_message("listening")
    for _ in range(2):
        server.serve_batch()
    estimate_ns = estimated_interrupt_ns(port)
    own_ns = agent.cpu_ns_so_far()
    target_ns = cpu_ns_of_batch(server)
    own_ns = agent.cpu_ns_so_far() - own_ns
    estimate_ns = estimated_interrupt_ns(port) - estimate_ns + own_ns
    stop(agent)
    return Sampled(target_ns, own_ns, estimate_ns)


def with_interval(values: list[float]) -> str:
    """The median, and about its 95% interval."""
    low, _, high = statistics.quantiles(values, n=4) if len(values) > 1 else values * 3
    return f"{statistics.median(values):.2f} ± {1.57 * (high - low) / len(values) ** 0.5:.2f}"


def measure(bench: Bench, server: Server) -> None:
    perf: Command = ["perf", "record", "-v", "-e", "cpu-clock", "-F", 997, "--no-buildid", "--no-bpf-event"]
    contenders: dict[str, Callable[[], Sampled]] = {
        "record": lambda: under_recorder(bench, server, [bench.addrtop, "record", "--source", "timer"], ", path "),
        "agent": lambda: under_agent(bench, server),
        "perf": lambda: under_recorder(bench, server, perf, "mmap size"),
    }
    server.serve_batch()
    alone = [cpu_ns_of_batch(server)]
    added: dict[str, list[float]] = {name: [] for name in contenders}
    own, estimated = [], []
    for _ in range(bench.runs):
        # The host's speed drifts, so each batch is held against the two without a sampler around it.
        for name, contender in contenders.items():
            sampled = contender()
            alone.append(cpu_ns_of_batch(server))
            usual_ns = statistics.mean(alone[-2:])
            added[name].append(100 * ((sampled.target_ns + sampled.own_ns) / usual_ns - 1))
            if name == "agent":
                own.append(100 * sampled.own_ns / usual_ns)
                estimated.append(100 * sampled.estimate_ns / usual_ns)

    def print_percentages(what: str, ours: list[float], peer: str, its: list[float]) -> None:
        ratio = statistics.median(ours) / statistics.median(its)
        print(f"| {server.name}: {what}, % | {with_interval(ours)} | {peer} | {with_interval(its)} | {ratio:.2f} |", flush=True)

    print_row(f"{server.name}: µs of CPU for a request, alone", [each / server.requests / 1000 for each in alone])
    print_percentages("added by `record -p`", added["record"], "`perf record -p`", added["perf"])
    print_percentages("added by `agent -p`, with its own CPU time", added["agent"], "its own estimate", estimated)
    print_row(f"{server.name}: of that the agent's own CPU time, %", own)


def servers_job(bench: Bench) -> None:
    """A server and its client share one CPU, and the sampler has the other."""
    for start in (redis, postgres, thread_for_each_request):
        with start(bench) as server:
            measure(bench, server)
