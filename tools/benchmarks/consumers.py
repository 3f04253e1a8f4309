"""Jobs on the samples of the demo, which have names and types: the default report, and the live views."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from dataclasses import replace
from functools import partial
from pathlib import Path

from files import SAMPLES, in_mib, in_ms
from harness import Bench, Child, Command, print_row, run
from servers import free_port

LARGE_HOST_CPUS = 256
DEFAULT_TICKS = 997


def record_demo(bench: Bench) -> tuple[Path, int]:
    """The recording, and how many samples it has."""
    recording = bench.folder / "demo.data"
    run([bench.addrtop, "record", "--source", "timer", "-F", 9973, "-o", recording, "--", bench.program("demo")])
    report = run([bench.addrtop, "report", "-i", recording, "--by", "pid", "--format", "json"])
    return recording, int(json.loads(report.output)["totals"]["kept"])


def lengthened(bench: Bench, recording: Path, passes: int) -> Path:
    longer = bench.folder / f"{passes}.data"
    run([bench.program("lengthen_run"), recording, passes, longer])
    return longer


def default_report_job(bench: Bench) -> None:
    recording, samples = record_demo(bench)
    passes = max(1, bench.scaled(SAMPLES) // samples)
    files = [lengthened(bench, recording, factor * passes) for factor in (1, 10)]
    reports = (partial(run, [bench.addrtop, "report", "-i", file]) for file in files)
    few, many = replace(bench, runs=min(bench.runs, 3)).interleave(*reports)
    assert "Meter.sent" in many[0].output, "the report has no members"
    job, peer = f"Default report of {10 * passes * samples:,} samples", f"addrtop on {passes * samples:,}"
    print_row(f"{job}: ms", in_ms(many), peer, in_ms(few))
    print_row(f"{job}: peak RSS, MiB", in_mib(many), peer, in_mib(few))


def replayed_per_second(bench: Bench, view: Command, samples: int) -> float:
    """In thousands. A replay waits for its reader, so it loses nothing."""
    started = time.perf_counter()
    subprocess.run([str(word) for word in (bench.addrtop, *view)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return samples / (time.perf_counter() - started) / 1000


def agents_most_per_second(bench: Bench) -> float:
    """In thousands. The agent replays nothing, so this goes by its busiest thread's time for a live tick."""
    target = Child([bench.program("steps"), "spin", 1 << 30, 4000, "wait"], bench.target_cpu)
    target.await_output("ready")
    target.send()
    port = free_port()
    flags: Command = ["--source", "timer", "-F", 20_011, "--budget", "100%", "--listen", f"127.0.0.1:{port}"]
    agent = Child([bench.addrtop, "agent", *flags, "-p", target.pid], bench.tool_cpu)
    agent.await_message("listening")

    def progress() -> tuple[float, list[int]]:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
            kept = next(line for line in page.read().decode().splitlines() if line.startswith("addrtop_samples_total") and "kept" in line)
        threads = sorted(Path(f"/proc/{agent.pid}/task").iterdir())
        return float(kept.split()[-1]), [int((thread / "schedstat").read_text().split()[0]) for thread in threads]

    time.sleep(1)
    first_samples, first_ns = progress()
    time.sleep(2)
    samples, ns = progress()
    os.kill(agent.pid, signal.SIGINT)
    agent.finish()
    os.kill(target.pid, signal.SIGKILL)
    return (samples - first_samples) / max(after - before for before, after in zip(first_ns, ns)) * 1e6


def one_consumer_job(bench: Bench) -> None:
    recording, samples = record_demo(bench)
    passes = max(1, bench.scaled(SAMPLES // 2) // samples)
    replay: Command = ["--replay", lengthened(bench, recording, passes)]
    views: dict[str, Command] = {"top": ["top", "--batch", *replay], "trace": ["trace", *replay]}
    contenders = [partial(replayed_per_second, bench, view, passes * samples) for view in views.values()]
    results = replace(bench, runs=min(bench.runs, 3)).interleave(*contenders, partial(agents_most_per_second, bench))
    for name, rates in zip([*views, "agent"], results):
        needed = [LARGE_HOST_CPUS * DEFAULT_TICKS / 1000]
        print_row(f"The most that `{name}` takes in: thousand samples a second", rates, f"{LARGE_HOST_CPUS} busy CPUs' timer", needed)
