"""Says what lies at an address, and whether an answer agrees. It never asks addrtop."""

import re
from enum import Enum
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from blocks import ANY_MEMBER, Block, addresses_in
from evidence import Evidence
from images import data_symbols
from layouts import Layout, Layouts, Member
from spelling import alternatives, as_one_slot, canonical

LIBRARY = re.compile(r"(std|__gnu_cxx|absl|core|alloc|hashbrown)::|[&(\[*]|string$|runtime\.[ie]face$|sync[./]")
# The end of a path that stops at a library's type.
INSIDE = "..."


class Verdict(Enum):
    RIGHT = "right"
    TYPE_RIGHT = "type right, member unchecked"
    WRONG = "wrong"
    UNCHECKED = "unchecked"


class Fact(NamedTuple):
    """One true name of an address. `member` is a path in the type, or else as in a Block."""

    type: str
    member: str

    def __str__(self) -> str:
        name = canonical(self.type)
        return name + self.member if self.member[:1] in "." else f"{name} / {self.member}"


def step_to(member: Member, record: str) -> str:
    name = member["name"]
    if name.startswith("_vptr"):
        return ".vptr"
    is_embedded = member["layout"]["name"].endswith(f".{name}") and "members" in member["layout"]
    is_internal = LIBRARY.match(record) and name not in ("first", "second")
    return "" if not name or is_embedded or is_internal else f".{name}"


def is_flexible(layout: Layout) -> bool:
    """Whether it is, or ends in, an array whose length is a fiction."""
    if "element" in layout:
        return layout["size"] <= layout["element"]["size"]
    return bool(layout.get("members")) and is_flexible(layout["members"][-1]["layout"])


def members_at(record: Layout, offset: int) -> Iterator[Member]:
    members = record["members"]
    for member in members:
        size = member["size"]
        if member is members[-1] and is_flexible(member["layout"]):
            size = offset + 1
        elif size == 0:
            # clang leaves the definitions of some classes to the library, and with them their size.
            later = [each["offset"] for each in members if each["offset"] > member["offset"]]
            size = min(later, default=record["size"]) - member["offset"]
        if 0 <= offset - member["offset"] < size:
            yield member


def paths_at(layout: Layout, offset: int, facts: list[Fact]) -> list[str]:
    """Gives the paths to an offset, and adds a fact for each type on the way."""
    name = layout["name"]
    if "element" in layout:
        element = layout["element"]
        return ["[]" + path for path in paths_at(element, offset % max(element["size"], 1), facts)]
    if not layout.get("members"):
        facts.append(Fact(name, ANY_MEMBER))
        return [INSIDE if LIBRARY.match(name) else ""]
    paths = [
        step_to(member, name) + path
        for member in members_at(layout, offset)
        for path in paths_at(member["layout"], offset - member["offset"], facts)
    ]
    if LIBRARY.match(name):
        facts.append(Fact(name, ANY_MEMBER))
        return [*paths, INSIDE]
    facts.extend(Fact(name, path) for path in paths if name)
    return paths


def with_bases(layout: Layout) -> Iterator[str]:
    yield layout["name"]
    for member in layout.get("members", []):
        if not member["name"]:
            yield from with_bases(member["layout"])


def compare_paths(given: str, true: str) -> Verdict:
    whole = true.removesuffix(INSIDE)
    if given == whole:
        return Verdict.RIGHT
    is_shorter = whole.startswith((given + ".", given + "["))
    is_inside = true != whole and given.startswith((whole + ".", whole + "["))
    return Verdict.TYPE_RIGHT if is_shorter or is_inside else Verdict.WRONG


class Truth:
    def __init__(self, evidence: Evidence, program: Path, layouts: Layouts) -> None:
        self._layouts = layouts
        self._facts: dict[int, list[Fact]] = {}
        self._owners = {canonical(block.member) for block in evidence.blocks if block.member.endswith("[]")}
        ordered = sorted(set().union(*evidence.probes.values()))
        self.learn_types(block.type for block in evidence.blocks)
        for block in evidence.blocks:
            self._add_block(block, ordered)
        self._add_variables(program, evidence.images.bias(program), ordered)

    def learn_types(self, names: Iterable[str]) -> None:
        """An answer's type must be learnt before it is judged, since it may be a typedef."""
        self._layouts.load(name.rstrip("* ") for name in names if "<" not in name)

    def _resolved(self, name: str) -> str:
        base = name.rstrip("* ")
        layout = self._layouts.find(base)
        return canonical((layout["name"] or base if layout else base) + name[len(base) :])

    def _add_block(self, block: Block, ordered: list[int]) -> None:
        layout = None if block.member else self._layouts.find(block.type)
        for address in addresses_in(block, ordered):
            facts = self._facts.setdefault(address, [])
            if layout:
                offset = address - block.start
                paths_at(layout, offset if is_flexible(layout) else offset % layout["size"], facts)
            else:
                facts.append(Fact(block.type, block.member or ANY_MEMBER))

    def _add_variables(self, program: Path, bias: int, ordered: list[int]) -> None:
        blocks = {
            f"{symbol.name}@{symbol.address}": Block(symbol.address + bias, symbol.size, symbol.name)
            for symbol in data_symbols(program)
        }
        blocks = {question: block for question, block in blocks.items() if addresses_in(block, ordered)}
        classes = {block.type: block.type.removeprefix("vtable for ") for block in blocks.values()}
        self._layouts.load([*blocks, *(name for symbol, name in classes.items() if name != symbol)])
        for question, block in blocks.items():
            for address in addresses_in(block, ordered):
                facts = self._facts.setdefault(address, [])
                if layout := self._layouts.find(question):
                    paths = paths_at(layout, address - block.start, facts)
                    if len(facts) == 1:
                        facts.append(Fact(facts[0].type, block.type + paths[0]))
                elif layout := self._layouts.find(classes[block.type]):
                    facts.extend(Fact(f"vtable of {name}", ANY_MEMBER) for name in with_bases(layout))

    def describe(self, address: int) -> str:
        """The fullest of its names, or nothing."""
        facts = self._facts.get(address, [])
        definite = [fact for fact in facts if fact.member != ANY_MEMBER]
        return str(max(definite, key=lambda fact: len(fact.member)) if definite else facts[-1]) if facts else ""

    def _compare(self, name: str, member: str, fact: Fact) -> Verdict:
        if fact.member == ANY_MEMBER:
            return Verdict.TYPE_RIGHT
        if fact.member[:1] in ".":
            if not member.startswith(name):
                return Verdict.TYPE_RIGHT
            paths = alternatives(member.removeprefix(name))
            return best(compare_paths(each, fact.member) for path in paths for each in (path, as_one_slot(path)))
        if canonical(member) == canonical(fact.member):
            return Verdict.RIGHT
        # Any variable may point into a plain array, but the owner of another array does not.
        return Verdict.WRONG if canonical(member) in self._owners else Verdict.TYPE_RIGHT

    def judge(self, address: int, name: str, member: str) -> Verdict:
        facts = self._facts.get(address)
        if not facts:
            return Verdict.UNCHECKED
        matching = [fact for fact in facts if self._resolved(fact.type) == self._resolved(name)]
        definite = [fact for fact in matching if fact.member != ANY_MEMBER]
        return best(self._compare(name, member, fact) for fact in definite or matching)


def best(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index, default=Verdict.WRONG)
