"""The truth about a process's memory: blocks, and the type that each holds. They may overlap."""

import os
from bisect import bisect_left
from functools import lru_cache
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from layouts import Layouts

ANY_MEMBER = "?"


class Block(NamedTuple):
    """A line of a census has these, between tabs, with the start in hex."""

    start: int
    size: int
    type: str
    # One of these:
    # - empty, for records, whose layout tells the member;
    # - a container's part, as ".left";
    # - the owner of a plain array, as "Matrix.data[]";
    # - ANY_MEMBER, where only the type is known.
    member: str = ""


def read_census(path: Path) -> Iterator[Block]:
    with path.open() as file:
        for line in file:
            start, size, name, member = line[:-1].split("\t")
            yield Block(int(start, 16), int(size), name, member)


def write_census(path: Path, blocks: Iterable[Block]) -> None:
    with path.open("w") as file:
        file.writelines(f"{start:#x}\t{size}\t{name}\t{member}\n" for start, size, name, member in blocks)


def addresses_in(block: Block, ordered: list[int]) -> list[int]:
    first = bisect_left(ordered, block.start)
    return ordered[first : bisect_left(ordered, block.start + block.size, first)]


class Heap:
    """Reads the records of a process that is at rest, and gathers the blocks that a walk finds."""

    def __init__(self, pid: int, layouts: Layouts) -> None:
        self.layouts = layouts
        self.blocks: list[Block] = []
        self._memory = open(f"/proc/{pid}/mem", "rb", buffering=0)
        self._place = lru_cache(maxsize=None)(self._find_place)

    def _find_place(self, path: str) -> tuple[int, int]:
        name, *steps = path.split(".")
        layout, offset, size = self.layouts[name], 0, 0
        for step in steps:
            member = next(each for each in layout["members"] if each["name"] == step)
            layout, offset, size = member["layout"], offset + member["offset"], member["size"]
        return offset, size

    def offset(self, path: str) -> int:
        return self._place(path)[0]

    def size_of(self, name: str) -> int:
        return 8 if name.endswith("*") else self.layouts[name]["size"]

    def number(self, address: int, size: int = 8, signed: bool = False) -> int:
        return int.from_bytes(os.pread(self._memory.fileno(), size, address), "little", signed=signed)

    def get(self, record: int, path: str, signed: bool = False) -> int:
        """The path starts with the record's type, as in "dictEntry.v.val"."""
        offset, size = self._place(path)
        return self.number(record + offset, size, signed)

    def pointers(self, start: int, count: int) -> list[int]:
        return memoryview(os.pread(self._memory.fileno(), 8 * count, start)).cast("Q").tolist()

    def chain(self, record: int, link: str) -> Iterator[int]:
        while record:
            yield record
            record = self.get(record, link)

    def note(self, start: int, name: str, size: int | None = None, member: str = "") -> int:
        """Gives the start back."""
        if start:
            self.blocks.append(Block(start, self.size_of(name) if size is None else size, name, member))
        return start

    def note_array(self, start: int, name: str, count: int, owner: str = "") -> int:
        return self.note(start, name, count * self.size_of(name), owner)

    def follow(self, record: int, path: str, name: str) -> int:
        """Notes the record that a member points to."""
        return self.note(self.get(record, path), name)
