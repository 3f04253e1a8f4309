"""The files that a process has mapped, as binutils read them."""

from pathlib import Path
from typing import Iterable, NamedTuple

from commands import output_of


class Symbol(NamedTuple):
    name: str
    address: int
    size: int


class Place(NamedTuple):
    file: str
    address: int  # the file's own
    line: str


class Images:
    def __init__(self, maps: str) -> None:
        """Takes the text of /proc/PID/maps."""
        self._ranges: list[tuple[range, str]] = []
        self._starts: dict[str, int] = {}
        for fields in (line.split(maxsplit=5) for line in maps.splitlines()):
            start, end = (int(bound, 16) for bound in fields[0].split("-"))
            name = fields[5] if len(fields) > 5 else "[anon]"
            self._ranges.append((range(start, end), name))
            self._starts.setdefault(name, start)

    def name_at(self, address: int) -> str:
        return next((name for span, name in self._ranges if address in span), "[anon]")

    def bias(self, file: str | Path) -> int:
        """What the loader has added to the file's addresses."""
        with open(file, "rb") as elf:
            is_fixed = elf.read(17)[16] == 2  # ET_EXEC
        return 0 if is_fixed else self._starts[str(file)]

    def locate_code(self, ips: Iterable[int]) -> dict[int, Place]:
        """Leaves out each ip that DWARF has no line for."""
        by_file: dict[str, list[int]] = {}
        for ip in ips:
            by_file.setdefault(self.name_at(ip), []).append(ip)
        located = {}
        for file, its_ips in by_file.items():
            if not file.startswith("/"):
                continue
            bias = self.bias(file)
            lines = output_of(["addr2line", "-e", with_dwarf(file), *(hex(ip - bias) for ip in its_ips)])
            located.update({ip: Place(file, ip - bias, line) for ip, line in zip(its_ips, lines) if has_source(line)})
        return located


def has_source(line: str) -> bool:
    """Without DWARF, a file's name may still come from the symbols, but never with a folder."""
    return "/" in line or not line.endswith((":?", ":0"))


def with_dwarf(file: str | Path) -> Path:
    """The file's debug file, if Debian has installed one, or else the file."""
    for line in output_of(["readelf", "--notes", file]):
        if build_id := line.partition("Build ID: ")[2].strip():
            debug_file = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
            if debug_file.exists():
                return debug_file
    return Path(file)


def data_symbols(file: Path) -> list[Symbol]:
    symbols = []
    for line in output_of(["nm", "--print-size", "--demangle", "--defined-only", with_dwarf(file)]):
        fields = line.split(maxsplit=3)
        if len(fields) == 4 and fields[2] in set("bBdDrRuV"):
            symbols.append(Symbol(fields[3], int(fields[0], 16), int(fields[1], 16)))
    return symbols


def disassembly(file: str, addresses: list[int]) -> list[str]:
    commands = [f"-ex=x/i {address:#x}" for address in addresses]
    lines = output_of(["gdb", "-batch", "-nx", "-readnever", *commands, file])
    return [" ".join(line.rpartition(":\t")[2].partition("#")[0].split()) for line in lines if ":\t" in line]
