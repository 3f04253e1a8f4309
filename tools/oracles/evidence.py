"""Samples a program, and stores what is needed to judge any answer about those samples."""

import csv
import json
import os
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from blocks import Block, addresses_in, read_census, write_census
from commands import Command, output_of, running
from images import Images
from layouts import Layouts, gdb_with
from subjects import Started, Subject

SAMPLED_SECONDS = 3
# The probes get so little work that few blocks are freed and used for another type meanwhile.
PROBED_BATCHES = 8
PROBE_TIME_LIMIT = 90
FEWEST_HITS, MOST_HITS = 8, 128
# A census has only live blocks, so it cannot judge glibc's allocator, which works on free ones.
ALLOCATOR = "/malloc/"


@dataclass
class Evidence:
    images: Images
    # The file, and the address in it, of each sampled ip that has DWARF.
    code: dict[int, tuple[str, int]]
    # The addresses that each of those accessed at a breakpoint.
    probes: dict[int, list[int]]
    # Those that hold a probed address, and were the same before and after the probes.
    blocks: list[Block]


def accesses(addrtop: Path, folder: Path, fields: str) -> list[dict[str, str]]:
    """The user-mode samples whose instruction accesses memory."""
    trace: Command = [addrtop, "trace", "-i", "addrtop.data", "--filter", "!kernel", "--format", "csv"]
    rows = csv.DictReader(output_of([*trace, "--fields", f"op,ip,{fields}"], folder))
    return [row for row in rows if row["op"]]


def cpu_seconds(pid: int) -> float:
    process_cpu_clock = ~pid << 3 | 2
    return time.clock_gettime(process_cpu_clock)


def record(addrtop: Path, folder: Path, started: Started, seconds: float) -> None:
    """The seconds are those of the program's CPU time."""
    sampling = ["--source", "timer", "-F", "4001", "-p", str(started.pid)]
    with running([addrtop, "record", *sampling, "-o", folder / "addrtop.data"], ", path ") as recorder:
        end = cpu_seconds(started.pid) + seconds
        while cpu_seconds(started.pid) < end:
            started.work(0.25)
        recorder.send_signal(signal.SIGINT)
        recorder.communicate()


def probe(started: Started, samples: Counter[int]) -> dict[int, list[int]]:
    """An instruction with more samples is stopped at more often."""
    hits = {ip: min(max(count, FEWEST_HITS), MOST_HITS) for ip, count in samples.items()}
    attach = ["-readnever", "-p", str(started.pid), "-ex", f"python probe({hits})"]
    with running([*gdb_with("gdb_probes.py"), *attach], "probing", PROBE_TIME_LIMIT) as gdb:
        for _ in range(PROBED_BATCHES):
            started.work(0.001)
        os.kill(started.pid, signal.SIGWINCH)
        said = "".join(gdb.stdout or [])
    if "found {" not in said:
        raise SystemExit(f"gdb failed: {said}")
    found = json.loads(said[said.index("found {") :].splitlines()[0].removeprefix("found "))
    return {int(ip): addresses for ip, addresses in found.items() if addresses}


def gather(addrtop: Path, subject: Subject, program: Path, layouts: Layouts) -> None:
    folder = program.parent
    with subject.start(program, layouts) as started:
        record(addrtop, folder, started, SAMPLED_SECONDS)
        ips = [int(row["ip"], 16) for row in accesses(addrtop, folder, "width")]
        maps = Path(f"/proc/{started.pid}/maps").read_text()
        places = Images(maps).locate_code(set(ips))
        before = started.census()
        probes = probe(started, Counter(ip for ip in ips if ip in places and ALLOCATOR not in places[ip].line))
        after = started.census()
    addresses = sorted(set().union(*probes.values()))
    first, second = ({each for each in census if addresses_in(each, addresses)} for census in (before, after))
    write_census(folder / "blocks.tsv", sorted(first & second))
    code = {ip: (place.file, place.address) for ip, place in places.items()}
    (folder / "run.json").write_text(json.dumps({"maps": maps, "code": code, "probes": probes}))


def read_evidence(folder: Path) -> Evidence:
    if not (folder / "run.json").exists():
        raise SystemExit(f"{folder} holds no recording; leave out --again")
    run = json.loads((folder / "run.json").read_text())
    code, probes = ({int(ip): value for ip, value in run[key].items()} for key in ("code", "probes"))
    return Evidence(Images(run["maps"]), code, probes, list(read_census(folder / "blocks.tsv")))
