"""The layouts of a program's types and variables, as gdb reads them."""

import json
import tempfile
from pathlib import Path
from typing import Iterable, TypedDict

from commands import Command, output_of


class Member(TypedDict):
    name: str  # empty for a base class or an anonymous member
    offset: int
    size: int
    layout: "Layout"


class Layout(TypedDict, total=False):
    name: str
    size: int
    element: "Layout"
    members: list[Member]


def gdb_with(script: str) -> Command:
    return ["gdb", "-batch", "-nx", "-iex", "set auto-load off", "-x", Path(__file__).with_name(script)]


class Layouts:
    """gdb takes seconds to start on a large program, so its answers are kept beside the program."""

    def __init__(self, program: Path, language: str) -> None:
        self._program = program
        self._language = language
        self._store = program.with_name("layouts.json")
        self._known: dict[str, Layout | None] = {}
        if self._store.exists() and self._store.stat().st_mtime > program.stat().st_mtime:
            self._known = json.loads(self._store.read_text())

    def load(self, names: Iterable[str]) -> None:
        questions = sorted(set(names) - set(self._known))
        if not questions:
            return
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_text(json.dumps(questions))
            commands = ["-ex", f"set language {self._language}", "-ex", f"python answer({file.name!r})"]
            output_of([*gdb_with("gdb_layouts.py"), *commands, self._program])
            self._known.update(json.loads(Path(file.name).read_text()))
        self._store.write_text(json.dumps(self._known))

    def find(self, name: str) -> Layout | None:
        return self._known.get(name)

    def __getitem__(self, name: str) -> Layout:
        self.load([name])
        layout = self.find(name)
        if layout is None:
            raise SystemExit(f"gdb finds no type {name} in {self._program}; is its DWARF installed?")
        return layout
