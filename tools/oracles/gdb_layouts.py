"""Runs inside gdb, and answers the questions of layouts.py from the program's DWARF."""

import json
import re
from typing import Any

import gdb  # type: ignore[import]

RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)


def name_of(kind: Any) -> str:
    """A record without a tag has the name of its innermost typedef."""
    alias = ""
    kind = kind.unqualified()
    while kind.code == gdb.TYPE_CODE_TYPEDEF:
        alias, kind = kind.name, kind.target().unqualified()
    if kind.code == gdb.TYPE_CODE_PTR and not kind.name:
        return name_of(kind.target()) + "*"
    return "function" if kind.code == gdb.TYPE_CODE_FUNC else str(kind.name or alias)


def layout_of(declared: Any) -> dict[str, Any]:
    kind = declared.strip_typedefs()
    layout: dict[str, Any] = {"name": name_of(declared), "size": kind.sizeof}
    if kind.code == gdb.TYPE_CODE_ARRAY:
        layout["element"] = layout_of(kind.target())
    elif kind.code in RECORDS:
        layout["members"] = [
            {
                "name": "" if field.is_base_class else field.name or "",
                "offset": field.bitpos // 8,
                "size": (field.bitpos % 8 + field.bitsize + 7) // 8 if field.bitsize else field.type.sizeof,
                "layout": layout_of(field.type),
            }
            for field in kind.fields()
            if getattr(field, "bitpos", None) is not None
        ]
    return layout


def find_type(name: str) -> dict[str, Any] | None:
    for spelling in (name, f"struct {name}", f"union {name}"):
        try:
            return layout_of(gdb.lookup_type(spelling))
        except gdb.error:
            continue
    return None


def find_variable(name: str, address: int) -> dict[str, Any] | None:
    # The compiler adds suffixes to static variables, such as .lto_priv.0.
    for spelling in (name, re.sub(r"\.(lto_priv\.)?\d+$", "", name)):
        for symbol in (gdb.lookup_global_symbol(spelling), *gdb.lookup_static_symbols(spelling)):
            try:
                if symbol and int(symbol.value().address) == address:
                    return layout_of(symbol.type)
            except (gdb.error, TypeError):
                continue
    return None


def answer(path: str) -> None:
    """A question is a type's name, or a variable's name, '@' and its address."""
    answers = {}
    with open(path) as file:
        for question in json.load(file):
            name, _, address = question.rpartition("@")
            answers[question] = find_variable(name, int(address)) if name else find_type(question)
    with open(path, "w") as file:
        json.dump(answers, file)
