"""Builds the programs whose types are checked, each into its own folder."""

import os
import shutil
from pathlib import Path

from commands import Command, output_of

PROGRAMS = Path(__file__).resolve().parent / "programs"
ARCHIVE = "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"


def debian_source(package: str, folder: Path) -> Path:
    """apt gets lists of its own, since few hosts have those of the sources."""
    source, apt = folder / "source", folder / "apt"
    if source.exists():
        return source
    (apt / "lists/partial").mkdir(parents=True, exist_ok=True)
    (apt / "sources.list").write_text(f"{ARCHIVE} bookworm main\n")
    places = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "State::lists": "lists", "Cache": ""}
    apt_get = ["apt-get", *(f"-oDir::{key}={apt / name}" for key, name in places.items())]
    output_of([*apt_get, "update"])
    output_of([*apt_get, "source", "--download-only", package], apt)
    output_of(["dpkg-source", "--extract", next(apt.glob("*.dsc")), source])
    shutil.rmtree(apt)
    return source


def redis(program: Path) -> None:
    """With its own flags, and Debian's jemalloc."""
    source = debian_source("redis", program.parent) / "src"
    output_of(["make", f"-j{os.cpu_count()}", "USE_SYSTEM_JEMALLOC=yes", "redis-server"], source)
    shutil.copy(source / "redis-server", program)


def sqlite(program: Path) -> None:
    source = debian_source("sqlite3", program.parent)
    output_of(["./configure", "--disable-tcl"], source)
    output_of(["make", "sqlite3.c"], source)
    output_of(["gcc", "-O2", "-g", "-c", "sqlite3.c"], source)
    driver = PROGRAMS / "queries.c"
    output_of(["gcc", "-O2", "-g", "-I.", driver, "sqlite3.o", "-lm", "-o", program], source)


def cpython(program: Path) -> None:
    """Debian builds it with profiles and LTO, and python3.11-dbg has its DWARF."""
    shutil.copy("/usr/bin/python3.11", program)


def exchange(compiler: list[str], program: Path) -> None:
    flags = ["-std=c++20", "-DNDEBUG"]
    census = program.with_name("census.o")
    output_of(["g++", *flags, "-fno-access-control", "-c", PROGRAMS / "exchange_census.cc", "-o", census])
    libraries = output_of(["pkg-config", "--libs", "absl_flat_hash_map", "absl_btree"])[0].split()
    # Of a template that both hold, the linker takes the first copy, which is the optimised one.
    inputs: Command = [PROGRAMS / "exchange.cc", census, *libraries]
    output_of([*compiler, *flags, "-O2", "-g", *inputs, "-o", program])


def routes(program: Path) -> None:
    output_of(["rustc", "--edition=2021", "-Copt-level=3", "-g", PROGRAMS / "routes.rs", "-o", program])


def search(program: Path) -> None:
    output_of(["go", "build", "-o", program, "search.go", "search_census.go"], PROGRAMS)
