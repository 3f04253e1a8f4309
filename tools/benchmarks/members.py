"""A job on the samples of real programs, which tools/oracles builds and drives."""

import signal
import subprocess
from functools import partial
from pathlib import Path

from evidence import record
from files import in_mib, in_ms
from harness import Bench, Command, print_row, print_skipped, run
from layouts import Layouts
from subjects import SUBJECTS, Subject

PROGRAMS = ("cpython", "cxx-gcc", "go")
SECONDS = 3


def sample(bench: Bench, subject: Subject) -> Path:
    """perf's own timer has the ip after the access, so both tools get addrtop's samples."""
    program, perf_data = bench.folder / subject.file, bench.folder / f"{subject.file}.data"
    subject.build(program)
    with subject.start(program, Layouts(program, subject.language)) as started:
        record(bench.addrtop, bench.folder, started, SECONDS * bench.scale)
    run([bench.addrtop, "export", "-i", bench.folder / "addrtop.data", "--format", "perf", "-o", perf_data])
    return perf_data


def why_it_fails(command: Command) -> str | None:
    status = subprocess.run([str(word) for word in command], capture_output=True).returncode
    if status < 0:
        return f"perf died of {signal.Signals(-status).name}"
    return f"perf ended with status {status}" if status else None


def members_job(bench: Bench) -> None:
    version = run([bench.new_perf, "--version"]).output.split()[-1]
    if [int(part) for part in version.split(".")[:2]] < [6, 12]:
        print_skipped("Rank by member", f"it needs perf 6.12, not {version}; give one with `--new-perf`")
        return
    for subject in (SUBJECTS[name] for name in PROGRAMS):
        perf_data = sample(bench, subject)
        by_member: Command = [bench.addrtop, "report", "-i", perf_data, "--by", "member"]
        by_typeoff: Command = [bench.new_perf, "report", "-f", "-i", perf_data, "--stdio", "-s", "typeoff"]
        job, peer = f"Rank by member ({subject.title})", f"`perf report` {version}"
        if reason := why_it_fails(by_typeoff):
            (ours,) = bench.interleave(partial(run, by_member))
            print_row(f"{job}: ms", in_ms(ours), reason)
            continue
        ours, its = bench.interleave(partial(run, by_member), partial(run, by_typeoff))
        print_row(f"{job}: ms", in_ms(ours), peer, in_ms(its))
        print_row(f"{job}: peak RSS, MiB", in_mib(ours), peer, in_mib(its))
