"""Runs a page's commands in one shell, in a folder and a network of their own."""

import contextlib
import ctypes
import fcntl
import os
import pwd
import re
import shutil
import signal
import socket
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from shown_commands import Command

USER = pwd.getpwnam("nobody")
AS_USER = f"setpriv --reuid={USER.pw_uid} --regid={USER.pw_gid} --clear-groups"
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

PLACEHOLDERS = {
    r"\b(4242|PID)\b": "$APP_PID",
    r"-- COMMAND\b|-- \./server\b": "-- ./app",
    r"\bFILE\b": "addrtop.data",
    r"^perf ": "$AS_USER perf ",
    r"/etc/addrtop/": "",
    r"/var/lib/addrtop": "$PWD/state",
}


@dataclass(frozen=True)
class Result:
    command: Command
    status: int | None  # None if it never ended
    errors: str


class Stage:
    """The programs and files that the manual takes for granted, where any user can reach them."""

    def __init__(self, folder: Path, source: Path, build: Path) -> None:
        self.folder = folder
        self.files = folder / "files"
        self.files.mkdir()
        tools = folder / "build/tools"
        tools.mkdir(parents=True)
        shutil.copytree(source / "tests/manual/bin", folder / "bin")
        shutil.copy(build / "addrtop", tools.parent)
        for workload in ("demo", "demo_padded", "cold_reads"):
            shutil.copy(build / "tools" / workload, tools)
        shutil.copy(build / "tests/workloads/manual/app", folder)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)

        settings = (source / "tools/deploy/agent.conf").read_text()
        settings = settings.replace("user = addrtop", f"user = {USER.pw_name}")
        (self.files / "agent.conf").write_text(settings.replace("/var/lib/addrtop/", ""))
        with (self.files / "perf.data").open("wb") as made_up:
            maker = build / "tools/benchmarks/make_samples"
            subprocess.run([maker, "skewed", "500", "20"], stdout=made_up, check=True)
        with (self.files / "trace.data").open("wb") as made_up:
            subprocess.run([build / "tests/workloads/manual/traced"], stdout=made_up, check=True)
        # As from a host with a PMU, so that every filter and view has something to work on.
        for flags in (["record", "--replay", "perf.data"],
                      ["export", "--format", "pprof"], ["export", "--format", "perf"]):
            subprocess.run([tools.parent / "addrtop", *flags], cwd=self.files, check=True,
                           capture_output=True)
        for name in ("a.data", "b.data", "app.data", "old.data", "new.data", "addrtop.data.old"):
            shutil.copy(self.files / "addrtop.data", self.files / name)

    def run(self, name: str, commands: list[Command]) -> list[Result]:
        home = self.folder / re.sub(r"\W+", "-", name)
        shutil.copytree(self.files, home)
        for path in (home, *home.iterdir()):
            os.chown(path, USER.pw_uid, USER.pw_gid)
        for link in ("app", "build"):
            (home / link).symlink_to(self.folder / link)
        environment = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}", "HOME": str(home),
                       "USER": USER.pw_name, "LANG": "C.UTF-8", "AS_USER": AS_USER}
        leave_network()
        with subprocess.Popen(["bash", "-c", script_of(commands)], cwd=home, env=environment,
                              stdin=subprocess.DEVNULL, start_new_session=True) as shell:
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(90)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        return [result_of(command, home / str(index)) for index, command in enumerate(commands)]


def leave_network() -> None:
    """Gives this thread and its children a loopback and nothing else, so any port is free."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "no network namespace")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def script_of(commands: list[Command]) -> str:
    lines = ["set -o pipefail", "$AS_USER ./app --serve & export APP_PID=$!"]
    for index, command in enumerate(commands):
        text = command.text
        for pattern, value in PLACEHOLDERS.items():
            text = re.sub(pattern, value, text)
        # Prose names a command without regard to privileges.
        if command.in_prose and text.startswith("addrtop"):
            text = "sudo " + text
        line = f"{{ {text.removesuffix('&')}; }} >/dev/null 2>{index}.err; echo $? >{index}.status"
        if not text.endswith("&"):
            lines.append(line)
        elif "addrtop" in text:
            lines.append(f"(trap : TERM; export IN_BACKGROUND=1; {line}) &")
            lines.append(f"until [[ -s {index}.err || -s {index}.status ]]; do sleep 0.05; done")
        else:
            lines.append(f"(trap 'echo 0 >{index}.status; exit' TERM; {line}) &")
    # The shell leads its own session, so this reaches only what the page has started.
    return "\n".join([*lines, "trap : TERM", "kill -TERM -- -$$", "wait"])


def result_of(command: Command, stem: Path) -> Result:
    status, errors = (path.read_text(errors="replace") if path.exists() else ""
                      for path in (stem.with_suffix(".status"), stem.with_suffix(".err")))
    return Result(command, int(status) if status else None, errors)
