"""How many of the kernel's accesses get a type, and whether their addresses bear it out.

docs/type-accuracy.md has the method.
"""

import csv
import json
import re
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from builds import PROGRAMS
from commands import output_of, percent, print_heading, print_row, running

KERNEL_TYPE_CASES = ["kernel-faults", "kernel-loopback"]
PAGE_TYPES = ("page", "folio", "slab", "ptdesc")
# The slab caches whose objects start with each type.
CACHES = {
    "task_struct": ["task_struct"],
    "mm_struct": ["mm_struct"],
    "vm_area_struct": ["vm_area_struct"],
    "anon_vma": ["anon_vma"],
    "files_struct": ["files_cache"],
    "file": ["filp"],
    "dentry": ["dentry"],
    "sock": ["TCP"],
    "tcp_sock": ["TCP"],
    "sk_buff": ["skbuff_head_cache", "skbuff_fclone_cache"],
}

Row = dict[str, str]
Entry = dict[str, Any]


class KernelLayouts:
    """The kernel's types as bpftool reads them."""

    def __init__(self) -> None:
        dump = output_of(["bpftool", "--json", "btf", "dump", "file", "/sys/kernel/btf/vmlinux"])
        self.entries: dict[int, Entry] = {each["id"]: each for each in json.loads(dump[0])["types"]}
        self.structs = {each["name"]: each for each in self.entries.values() if each["kind"] == "STRUCT"}
        self.variables = {each["name"]: each for each in self.entries.values() if each["kind"] == "VAR"}

    def plain(self, entry: Entry) -> Entry:
        while entry["kind"] in ("TYPEDEF", "CONST", "VOLATILE", "RESTRICT", "TYPE_TAG", "VAR"):
            entry = self.entries[entry["type_id"]]
        return entry

    def size_of(self, entry: Entry) -> int:
        entry = self.plain(entry)
        if entry["kind"] == "ARRAY":
            return int(entry["nr_elems"]) * self.size_of(self.entries[entry["type_id"]])
        return int(entry.get("size", 8))

    def paths(self, entry: Entry, offset: int) -> Iterator[str]:
        """Each way to write the byte at an offset, or something that holds it."""
        entry = self.plain(entry)
        yield ""
        if entry["kind"] == "ARRAY":
            element = self.entries[entry["type_id"]]
            yield from ("[]" + rest for rest in self.paths(element, offset % self.size_of(element)))
        for member in entry.get("members", []):
            part = self.entries[member["type_id"]]
            size = self.size_of(part)
            start = member["bits_offset"] // 8
            if "bitfield_size" in member:
                start -= start % size
            if start <= offset < start + size:
                step = "" if member["name"] == "(anon)" else "." + member["name"]
                yield from (step + rest for rest in self.paths(part, offset - start))

    def has(self, entry: Entry, offset: int, path: str) -> bool:
        """For "{a|b}", one of the two will do."""
        stem, _, choices = path.rstrip("}").partition("{")
        true_paths = set(self.paths(entry, offset)) if 0 <= offset < self.size_of(entry) else set()
        return any(stem + choice in true_paths for choice in choices.split("|"))


def offset_in_slab_object(cache: str, address: int) -> int:
    size, order = (int(Path("/sys/kernel/slab", cache, name).read_text()) for name in ("slab_size", "order"))
    return address % (4096 << order) % size


def judge(layouts: KernelLayouts, row: Row, first_page: int) -> bool | None:
    """None where nothing is known of the address."""
    address, name = int(row["addr"], 16), row["type"]
    root, path = re.findall(r"([^.[]*)(.*)", row["member"])[0]
    variable, _, offset = row["field"].partition("+")
    if root != name and root not in layouts.variables:
        return None  # an element of a plain array
    if variable in layouts.variables:
        declared = layouts.plain(layouts.variables[variable])
        if root in (variable, declared["name"]):
            return layouts.has(declared, int(offset or "0", 16), path)
        # A part of the variable may have been passed on by itself.
        return None if declared["kind"] in ("STRUCT", "ARRAY") else False
    if root in layouts.variables or name == "rq":
        return False
    if name in PAGE_TYPES:
        entry = layouts.structs[name]
        offsets = range(address % 64, layouts.size_of(entry), 64)
        return abs(address - first_page) < 1 << 34 and any(layouts.has(entry, each, path) for each in offsets)
    if name not in CACHES:
        return None
    entry = layouts.structs[name]
    offsets_in_objects = [offset_in_slab_object(cache, address) for cache in CACHES[name]]
    if name == "sk_buff":
        offsets_in_objects.append(offsets_in_objects[1] - layouts.size_of(entry))
    return any(layouts.has(entry, each, path) for each in offsets_in_objects)


def kernel_accesses(addrtop: Path, load: str) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        with running(["/usr/bin/python3", PROGRAMS / "system_calls.py", load], "ready") as process:
            target = ["-p", str(process.pid), "--duration", "5s"]
            output_of([addrtop, "record", "--source", "timer", "-F", "4001", *target], folder)
        trace = ["trace", "-i", "addrtop.data", "--filter", "recovery == kernel-exact", "--format", "csv"]
        fields = ["--fields", "ip,function,addr,field,type,member,untyped"]
        rows = csv.DictReader(output_of([addrtop, *trace, *fields], folder))
        return [row for row in rows if int(row["addr"], 16) >> 63]


def print_kernel_type_table(addrtop: Path, names: list[str], listed: int) -> None:
    layouts = KernelLayouts()
    wrong: Counter[str] = Counter()
    print_heading("Kernel", "Samples", "With a type", "Most others", "Checked", "Right", "Instructions right")
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        rows = kernel_accesses(addrtop, name.removeprefix("kernel-"))
        typed = [row for row in rows if row["type"]]
        first_page = statistics.median_low([int(row["addr"], 16) for row in typed if row["type"] in PAGE_TYPES] or [0])
        verdicts = [(row, verdict) for row in typed if (verdict := judge(layouts, row, first_page)) is not None]
        misses = [row for row, verdict in verdicts if not verdict]
        wrong.update(f"{row['function']} {row['ip']}: {row['member']}, in {row['field']}" for row in misses)
        instructions = len({row["ip"] for row, _ in verdicts})
        reasons = Counter(row["untyped"] for row in rows if not row["type"])
        print_row(
            name,
            f"{len(rows):,}",
            percent(len(typed), len(rows)),
            ", ".join(f"{percent(count, len(rows))} `{reason}`" for reason, count in reasons.most_common(3)),
            percent(len(verdicts), len(typed)),
            percent(len(verdicts) - len(misses), len(verdicts)),
            f"{instructions - len({row['ip'] for row in misses})} of {instructions}",
        )
    for text, count in wrong.most_common(listed):
        print(f"{count:6}  {text}")
