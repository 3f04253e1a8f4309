"""The programs whose types are checked: how each is built, put to work, and walked.

Those in programs/ read commands from standard input, and say "done" at their start and after each:
`work MILLISECONDS`, and `census FILE`, which lists their blocks.
"""

import random
import socket
import subprocess
import time
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterable, Iterator

import builds
from blocks import Block, Heap, read_census
from commands import await_line, free_port, running
from images import Images, data_symbols
from layouts import Layouts
from walk_cpython import walk_cpython
from walk_redis import walk_redis
from walk_sqlite import walk_sqlite

REDIS_KEYS = 60_000
END_OF_BATCH = b"end-of-batch"


@dataclass
class Started:
    """A program that rests between the calls."""

    pid: int
    work: Callable[[float], None]  # for so many seconds, but at least one batch of steps
    census: Callable[[], list[Block]]


@dataclass
class Subject:
    title: str
    file: str
    language: str  # as gdb calls it
    build: Callable[[Path], None]
    start: Callable[[Path, Layouts], AbstractContextManager[Started]]


def tell(process: subprocess.Popen[str], command: str) -> None:
    print(command, file=process.stdin, flush=True)
    await_line(process, "done")


def tell_to_work(process: subprocess.Popen[str], seconds: float) -> None:
    tell(process, f"work {int(1000 * seconds)}")


def census_by_walk(
    pid: int, program: Path, layouts: Layouts, root: str, walk: Callable[[Heap, int], None]
) -> list[Block]:
    bias = Images(Path(f"/proc/{pid}/maps").read_text()).bias(program)
    heap = Heap(pid, layouts)
    walk(heap, bias + next(symbol.address for symbol in data_symbols(program) if symbol.name == root))
    return heap.blocks


@contextmanager
def start_self_listing(program: Path, _: Layouts) -> Iterator[Started]:
    listing = program.with_name("listing")

    def census() -> list[Block]:
        tell(process, f"census {listing}")
        blocks = list(read_census(listing))
        listing.unlink()
        return blocks

    with running([program], "done") as process:
        yield Started(process.pid, partial(tell_to_work, process), census)


@contextmanager
def start_sqlite(program: Path, layouts: Layouts) -> Iterator[Started]:
    with running([program], "done") as process:
        census = partial(census_by_walk, process.pid, program, layouts, "shop", walk_sqlite)
        yield Started(process.pid, partial(tell_to_work, process), census)


@contextmanager
def start_cpython(program: Path, layouts: Layouts) -> Iterator[Started]:
    objects = program.with_name("objects")

    def census() -> list[Block]:
        tell(process, f"census {objects}")
        return census_by_walk(process.pid, program, layouts, "_PyRuntime", partial(walk_cpython, objects=objects))

    with running([program, "-I", "-S", builds.PROGRAMS / "lending.py"], "done") as process:
        yield Started(process.pid, partial(tell_to_work, process), census)


def redis_commands(number: int) -> list[str]:
    """The first four make all that the others read."""
    return [
        f"SET session:{number} {'x' * (10 + number % 70)} EX 100000",
        f"HSET user:{number % 5000} field{number // 5000} {number}",
        f"ZADD board:{number % 4} {random.random()} player{number}",
        f"SADD online:{number % 8} user{number}",
        f"GET session:{number}",
        f"GET session:{number // 2}",
        f"MGET session:{number // 3} session:{number // 5} missing:{number}",
        f"INCR visits:{number % 5000}",
        f"HGET user:{number % 5000} field3",
        f"ZRANK board:{number % 4} player{number}",
        f"ZRANGE board:{number % 4} {number % 1000} {number % 1000 + 9}",
        f"SISMEMBER online:{number % 8} user{number}",
    ]


def redis_batch(commands: Iterable[str]) -> bytes:
    batch = ""
    for words in map(str.split, [*commands, f"ECHO {END_OF_BATCH.decode()}"]):
        batch += f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
    return batch.encode()


@contextmanager
def start_redis(program: Path, layouts: Layouts) -> Iterator[Started]:
    def exchange(batch: bytes) -> None:
        client.sendall(batch)
        replies = b""
        while END_OF_BATCH not in replies:
            received = client.recv(1 << 20)
            if not received:
                raise SystemExit("Redis closed the connection")
            replies = replies[-len(END_OF_BATCH) :] + received

    def work(seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            exchange(random.choice(batches))

    random.seed(1)
    commands = [random.choice(redis_commands(random.randrange(REDIS_KEYS))) for _ in range(100_000)]
    batches = [redis_batch(commands[first : first + 100]) for first in range(0, len(commands), 100)]
    port = free_port()
    server = [str(program), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with running(server, "Ready to accept") as process, socket.create_connection(("127.0.0.1", port)) as client:
        exchange(redis_batch(command for each in range(REDIS_KEYS) for command in redis_commands(each)[:4]))
        work(1)
        yield Started(process.pid, work, partial(census_by_walk, process.pid, program, layouts, "server", walk_redis))


def exchange_with(title: str, *compiler: str) -> Subject:
    return Subject(title, "exchange", "c++", partial(builds.exchange, list(compiler)), start_self_listing)


SUBJECTS = {
    "cpython": Subject("CPython", "python3.11", "c", builds.cpython, start_cpython),
    "redis": Subject("Redis", "redis-server", "c", builds.redis, start_redis),
    "sqlite": Subject("SQLite", "queries", "c", builds.sqlite, start_sqlite),
    "cxx-gcc": exchange_with("C++, gcc", "g++"),
    "cxx-clang": exchange_with("C++, clang", "clang++"),
    "cxx-lto": exchange_with("C++, gcc with LTO", "g++", "-flto"),
    "rust": Subject("Rust", "routes", "rust", builds.routes, start_self_listing),
    "go": Subject("Go", "search", "go", builds.search, start_self_listing),
}
