"""A job on the advice `huge-pages` and `prefault`."""

from pathlib import Path

from advice_trials import Trial, try_advice
from harness import Bench, Command, print_skipped, run

KEEP_MEMORY = "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x100000000"


def huge_page_trials(bench: Bench) -> list[Trial]:
    if "[madvise]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        print_skipped("`huge-pages`", "transparent huge pages are not in the mode madvise")
        return []

    def reading(mib: int, millions: int, subject: str | None) -> Trial:
        command: Command = [bench.program("pages"), "random", mib, bench.scaled(millions)]
        return Trial("huge-pages", f"random reads of {mib} MiB", command, [*command, "huge"], subject)

    return [reading(256, 50, "[anon]"), reading(4, 200, None)]


def prefault_trials(bench: Bench) -> list[Trial]:
    def searching(rows: int, megabytes: float, subject: str | None) -> Trial:
        database = bench.folder / f"{rows}.db"
        texts = f"SELECT hex(randomblob({megabytes / 2}e6)) AS body FROM generate_series(1, {rows})"
        run(["sqlite3", database, f"CREATE TABLE logs AS {texts}"])
        query = "SELECT count(*) FROM logs WHERE instr(lower(body), 'cafe');"
        command: Command = ["sqlite3", database, 8 * query]
        return Trial("prefault", f"SQLite, texts of {megabytes} MB", command, ["env", KEEP_MEMORY, *command], subject)

    refill: Command = [bench.program("pages"), "refill", 8, bench.scaled(200)]
    return [
        searching(8, 36, ""),
        searching(8000, 0.036, None),
        Trial("prefault", "new buffers, then `MAP_POPULATE`", refill, [*refill, "populate"], "fill_block"),
    ]


def page_advice_job(bench: Bench) -> None:
    for trial in huge_page_trials(bench) + prefault_trials(bench):
        try_advice(bench, trial)
