"""What the tables share: running programs, and printing rows."""

import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Sequence

Command = Sequence[str | Path]


def output_of(command: Command, folder: str | Path | None = None) -> list[str]:
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(f"{command[0]} failed: {finished.stderr}")
    return finished.stdout.splitlines()


def await_line(process: subprocess.Popen[str], text: str) -> None:
    if not any(text in line for line in process.stdout or []):
        sys.exit(f"{process.args!r} ended before it said '{text}'")


@contextmanager
def running(command: Command, says: str | None = None, limit: float = 3600) -> Iterator[subprocess.Popen[str]]:
    """With `says`, it waits for a line that holds this text. The program is killed after `limit` seconds."""
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if says else subprocess.DEVNULL,
        stderr=subprocess.STDOUT if says else None,
        text=True,
    ) as process:
        watchdog = threading.Timer(limit, process.kill)
        watchdog.start()
        try:
            if says:
                await_line(process, says)
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
