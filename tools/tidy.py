"""Runs clang-tidy on every source of a build, or on those below the given paths.

Most of its time goes into the standard headers, so sources that share their flags are checked in
batches, each as one translation unit. A batch whose private names clash is split.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUILD = Path("build").resolve()
BATCH_SIZE = 64
# Following every path through Catch2's macros takes minutes, and string building there is not hot.
# Their lists of arguments hold long scripts, as literals over several lines. An assertion looks
# like a chained comparison.
TEST_CHECKS = (
    "-clang-analyzer-*,-performance-inefficient-string-concatenation,"
    "-bugprone-suspicious-missing-comma,-bugprone-chained-comparison"
)
# With the default number of nodes, the analyzer alone takes longer than all other checks.
SHALLOW_ANALYSIS = ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow,max-nodes=10000"]


@dataclass
class Batch:
    sources: list[Path]
    flags: list[str]


def kin_of(source: Path, unit: Path) -> str:
    """Sources of the same kin are likely to compile together."""
    if unit != source:
        return str(unit)
    if "int main(" in source.read_text():
        return str(source)
    return str(source.parent)


def sources_in(unit: Path) -> list[Path]:
    """The build has batches of its own."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def list_batches(roots: list[Path]) -> list[Batch]:
    groups: dict[tuple[str, str, str], list[Path]] = defaultdict(list)
    known: set[Path] = set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        parts = re.fullmatch(r"\S+ (.*) -o (\S*?\.dir)/.*", entry["command"])
        assert parts is not None, entry["command"]
        unit = Path(entry["file"])
        for source in sources_in(unit):
            is_asked_for = any(root == source or root in source.parents for root in roots)
            if is_asked_for and source not in known and BUILD not in source.parents:
                groups[kin_of(source, unit), parts[2], parts[1]].append(source)
            known.add(source)
    return [
        Batch(sources[first : first + BATCH_SIZE], shlex.split(flags))
        for (_, _, flags), sources in groups.items()
        for first in range(0, len(sources), BATCH_SIZE)
    ]


def check(batch: Batch) -> bool:
    first = batch.sources[0].relative_to(Path.cwd())
    # By this name the analyzer knows to look into the included sources.
    unit = BUILD / "tidy" / first.parent / f"UnifiedSource-{first.name}"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in batch.sources))
    checks = [f"--checks={TEST_CHECKS}"] if first.parts[0] == "tests" else []
    # Shadowing between the files of a batch is no fault; the compiler has checked each alone.
    flags = [*batch.flags, "-w", *SHALLOW_ANALYSIS]
    command = ["clang-tidy-22", "--quiet", *checks, str(unit), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    half = len(batch.sources) // 2
    if half > 0 and "clang-diagnostic-error" in result.stdout:
        clash = re.findall(r".*clang-diagnostic-error.*", result.stdout)[0]
        print(f"splitting a batch, which is slow: {clash}", flush=True)
        parts = batch.sources[:half], batch.sources[half:]
        return all([check(Batch(part, batch.flags)) for part in parts])
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    batches = list_batches([Path(root).resolve() for root in sys.argv[1:] or ["."]])
    if not batches:
        sys.exit("the build has no source there")
    batches.sort(key=lambda batch: -len(batch.sources))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(0 if all(list(pool.map(check, batches))) else 1)


if __name__ == "__main__":
    main()
