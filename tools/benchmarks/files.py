"""Jobs on made-up samples: reports, replay and SPE decoding. The tools may use every CPU."""

import json
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

from goals import Goal, ratio
from harness import MIB, Bench, Command, Usage, print_row, run

SAMPLES = 2_000_000
SPE_RECORDS = 1_000_000
PATTERNS = (("skewed", 10_000), ("uniform", 4_000_000))


def make_perf_data(bench: Bench, *arguments: str | int) -> Path:
    path = bench.folder / "perf.data"
    with path.open("wb") as file:
        subprocess.run([bench.program("make_samples"), *map(str, arguments)], stdout=file, check=True)
    return path


def convert(bench: Bench, perf_data: Path, name: str) -> Path:
    recording = bench.folder / name
    run([bench.addrtop, "record", "--replay", perf_data, "-o", recording])
    return recording


def our_report(bench: Bench, file: Path) -> Usage:
    return run([bench.addrtop, "report", "-i", file, "--by", "line"])


def perf_report(file: Path) -> Usage:
    by_line: Command = ["--mem-mode", "--sort", "dcacheline"]
    # Like ours, it then prints only the first rows.
    return run(["perf", "report", "-f", "-i", file, "--stdio", *by_line, "--percent-limit", "0.3"])


def in_ms(runs: list[Usage]) -> list[float]:
    return [usage.wall_ns / 1e6 for usage in runs]


def in_mib(runs: list[Usage]) -> list[float]:
    return [usage.peak_bytes / MIB for usage in runs]


def least_ranker(bench: Bench, file: Path) -> Usage:
    return run([bench.program("rank_floor"), file])


def add_goal(bench: Bench, job: str, times_faster: int, ours: list[Usage], floor: list[Usage], peer: list[Usage]) -> None:
    shares = (ratio(in_ms(each), in_ms(peer)) for each in (ours, floor))
    bench.goals.append(Goal(f"{job}, over `perf report`", 1 / times_faster, next(shares), next(shares), "the least ranker"))


def report_job(bench: Bench) -> None:
    count = bench.scaled(SAMPLES)
    for pattern, lines in PATTERNS:
        perf_data = make_perf_data(bench, pattern, count, lines)
        recording = convert(bench, perf_data, "own.data")
        # perf takes half a minute for the uniform samples.
        from_perf_data, from_own, floor, peer = (bench if pattern == "skewed" else replace(bench, runs=1)).interleave(
            partial(our_report, bench, perf_data),
            partial(our_report, bench, recording),
            partial(least_ranker, bench, recording),
            partial(perf_report, perf_data),
        )
        job = f"Rank {count:,} samples, {pattern} over {lines:,} lines"
        print_row(f"{job}, from perf.data: ms", in_ms(from_perf_data), "`perf report`", in_ms(peer))
        print_row(f"{job}, from a recording: ms", in_ms(from_own), "`perf report`", in_ms(peer))
        if pattern == "skewed":
            add_goal(bench, "Rank skewed samples of a recording", 50, from_own, floor, peer)


def scaling_job(bench: Bench) -> None:
    count = bench.scaled(SAMPLES)
    small, large = (
        convert(bench, make_perf_data(bench, "skewed", size, 10_000), f"{size}.data")
        for size in (count, 10 * count)
    )
    few, many = bench.interleave(*(partial(our_report, bench, file) for file in (small, large)))
    job, peer = f"Rank {10 * count:,} samples, from a recording", f"addrtop on {count:,}"
    print_row(f"{job}: ms", in_ms(many), peer, in_ms(few))
    print_row(f"{job}: peak RSS, MiB", in_mib(many), peer, in_mib(few))


def replay_job(bench: Bench) -> None:
    count, passes = bench.scaled(SAMPLES), 5
    output = bench.folder / "replayed.data"
    for pattern, lines in PATTERNS:
        perf_data = make_perf_data(bench, pattern, count, lines)

        def record() -> Usage:
            replay: Command = ["--replay", perf_data, "--repeat", passes]
            usage = run([bench.addrtop, "record", *replay, "-o", output])
            report = run([bench.addrtop, "report", "-i", output, "--by", "pid", "--format", "json"])
            assert json.loads(report.output)["totals"]["kept"] == count * passes, "samples were lost"
            output.unlink()
            return usage

        discard: Command = [bench.program("replay_floor"), perf_data, passes]
        ours, floor = (
            [count * passes / usage.wall_ns * 1e3 for usage in runs]
            for runs in bench.interleave(record, partial(run, discard))
        )
        print_row(f"Replay to disk, {pattern}: million samples a second", ours, "discarding", floor)


def spe_job(bench: Bench) -> None:
    count = bench.scaled(SPE_RECORDS)
    perf_data = make_perf_data(bench, "spe", count)
    # Without this, perf would make up several samples from each record.
    memory_only: Command = ["perf", "report", "-f", "-i", perf_data, "--stdio", "--itrace=M"]
    by_line: Command = ["--mem-mode", "--sort", "dcacheline", "--percent-limit", "0.3"]
    ours, floor, peer = bench.interleave(
        partial(our_report, bench, perf_data), partial(least_ranker, bench, perf_data), partial(run, [*memory_only, *by_line])
    )
    add_goal(bench, "Decode and rank SPE", 20, ours, floor, peer)
    print_row(f"Decode and rank {count:,} SPE records: ms", in_ms(ours), "`perf report`", in_ms(peer))

    (runs,) = bench.interleave(partial(run, [bench.program("spe_paths"), count], bench.tool_cpu))
    in_bpf, native = ([float(usage.output.split()[path]) for usage in runs] for path in (0, 1))
    print_row("Decode SPE on the `bpf` path: ns a record", in_bpf, "the `mmap` path", native)
