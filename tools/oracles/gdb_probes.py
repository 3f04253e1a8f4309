"""Runs inside gdb, and prints the addresses that some x86-64 instructions access."""

import json
import re
import signal
from typing import Any

import gdb  # type: ignore[import]

OPERAND = re.compile(r"[\s,*](-?0x\w+)?\((?:%(r\w+))?(?:,%(r\w+),(\d))?\)")
found: dict[int, list[int]] = {}


class Probe(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, ip: int, length: int, operand: re.Match[str], hits: int) -> None:
        super().__init__(f"*{ip:#x}", internal=True)
        displacement, self.base, self.index, self.scale = operand.groups()
        self.displacement = int(displacement or "0", 16) + (length if self.base == "rip" else 0)
        self.hits = hits
        self.addresses = found.setdefault(ip, [])

    def stop(self) -> bool:
        frame = gdb.newest_frame()
        address = self.displacement
        address += int(frame.read_register(self.base)) if self.base else 0
        address += int(frame.read_register(self.index)) * int(self.scale) if self.index else 0
        self.addresses.append(address % 2**64)
        return len(self.addresses) >= self.hits


def probe(hits_by_ip: dict[int, int]) -> None:
    """It ends when each has had its hits, or when the program gets SIGWINCH."""
    stops: list[Any] = []
    gdb.events.stop.connect(stops.append)
    gdb.execute("set suppress-cli-notifications on")
    gdb.execute("set breakpoint always-inserted on")
    gdb.execute("handle SIGWINCH stop nopass", to_string=True)
    # Go preempts by this signal, and may crash if it comes during a step over a breakpoint.
    gdb.execute("handle SIGURG nostop noprint nopass", to_string=True)
    gdb.execute("set displaced-stepping off")
    disassemble = gdb.newest_frame().architecture().disassemble
    probes = []
    for ip, hits in hits_by_ip.items():
        (instruction,) = disassemble(ip)
        if operand := OPERAND.search(instruction["asm"]):
            probes.append(Probe(ip, instruction["length"], operand, hits))
    print("probing", flush=True)
    while any(each.is_valid() for each in probes):
        gdb.execute("continue")
        if getattr(stops[-1], "stop_signal", None) == signal.SIGWINCH.name:
            break
        for each in getattr(stops[-1], "breakpoints", []):
            each.delete()
    # The answer may fill the pipe, which is only read once the program has done its work.
    gdb.execute("detach")
    print("found", json.dumps(found))
