"""Checks every include of userspace/ against the table in userspace/parts.cmake."""

import re
import sys
from pathlib import Path

ROOT = Path("userspace")
TABLE = ROOT / "parts.cmake"
SHARED_WITH_ALL = ("bpf", "rings")


def read_table() -> dict[str, set[str]]:
    """Maps each part to all that it may include. A row may use only earlier rows, so no cycle fits."""
    allowed: dict[str, set[str]] = {}
    for row in re.findall(r"^part\((.*?)\)", TABLE.read_text(), re.MULTILINE | re.DOTALL):
        name, *uses = row.split("LIBRARIES")[0].replace("USES", "").split()
        if later := [used for used in uses if used not in allowed]:
            sys.exit(f"{TABLE}: {name} uses {later[0]}, which has no earlier row")
        allowed[name] = {name}.union(*(allowed[used] for used in uses))
    return allowed


def part_of(path: Path, allowed: dict[str, set[str]]) -> str | None:
    return next((str(folder) for folder in path.parents if str(folder) in allowed), None)


def faults_in(source: Path, allowed: dict[str, set[str]]) -> list[str]:
    part = part_of(source.relative_to(ROOT), allowed)
    if part is None:
        return [f"{source}: its folder has no row in {TABLE}"]
    faults = []
    for header in map(Path, re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)):
        is_ours = (ROOT / header).exists() and header.parts[0] not in SHARED_WITH_ALL
        if is_ours and part_of(header, allowed) not in allowed[part]:
            faults.append(f"{source}: {part} may not include {header}; see {TABLE}")
    return faults


def main() -> None:
    allowed = read_table()
    sources = sorted(path for path in ROOT.rglob("*") if path.suffix in (".cc", ".h", ".hpp"))
    if faults := [fault for source in sources for fault in faults_in(source, allowed)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
