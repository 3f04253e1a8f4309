"""A job on the advice `huge-pages` and `prefault`."""

import random
from pathlib import Path

from advice_trials import Trial, try_advice
from harness import MIB, Bench, Command, print_skipped

HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
KEEP_MEMORY = "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x100000000"


def write_text(path: Path, size: int) -> None:
    numbers = random.Random(1)
    path.write_text(" ".join(str(numbers.randrange(1_000_000)) for _ in range(size // 7)))


def huge_page_trials(bench: Bench) -> list[Trial]:
    if "[madvise]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        print_skipped("`huge-pages`", "transparent huge pages are not in the mode madvise")
        return []
    text = bench.folder / "text"
    write_text(text, bench.scaled(16 * MIB))
    slow: Command = ["xz", "-9kfT1", text]
    quick: Command = ["xz", "-1kfT1", text]
    table: Command = [bench.program("pages"), "random", 256, bench.scaled(100)]
    return [
        Trial("huge-pages", "`xz -9`", slow, ["env", HUGE_PAGES, *slow], "[anon]"),
        Trial("huge-pages", "`xz -1`", quick, ["env", HUGE_PAGES, *quick], None),
        Trial("huge-pages", "random reads of 256 MiB", table, [*table, "huge"], "[anon]"),
    ]


def prefault_trials(bench: Bench) -> list[Trial]:
    def python(mib: int) -> Command:
        return ["python3", "-c", f"for _ in range({bench.scaled(4096 // mib)}): b'x' * ({mib} << 20)"]

    refill: Command = [bench.program("pages"), "refill", 8, bench.scaled(400)]
    return [
        Trial("prefault", "Python, strings of 64 MiB", python(64), ["env", KEEP_MEMORY, *python(64)], ""),
        Trial("prefault", "Python, strings of 4 MiB", python(4), ["env", KEEP_MEMORY, *python(4)], None),
        Trial("prefault", "new buffers, then `MAP_POPULATE`", refill, [*refill, "populate"], "fill_block"),
        Trial("prefault", "new buffers, then one that is kept", refill, [*refill, "keep"], "fill_block"),
    ]


def page_advice_job(bench: Bench) -> None:
    for trial in huge_page_trials(bench) + prefault_trials(bench):
        try_advice(bench, trial)
