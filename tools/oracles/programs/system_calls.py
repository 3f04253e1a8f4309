"""Keeps the kernel busy in one way. It prints "ready", and then a line that tells its buffers."""

import ctypes
import json
import mmap
import os
import socket
import sys

MIB = 1 << 20


def ready(**buffers: mmap.mmap) -> None:
    """Each buffer goes by what the kernel does to it."""
    starts = {name: ctypes.addressof(ctypes.c_char.from_buffer(each)) for name, each in buffers.items()}
    print("ready")
    print(json.dumps({name: [start, start + len(buffers[name])] for name, start in starts.items()}), flush=True)


def faults() -> None:
    """Touches each page of fresh memory."""
    ready()
    while True:
        with mmap.mmap(-1, 64 * MIB, flags=mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)


def loopback() -> None:
    """Sends short requests and answers of 4 KiB over 64 TCP connections to itself."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        pairs = [(socket.create_connection(server.getsockname()), server.accept()[0]) for _ in range(64)]
    ready()
    while True:
        for sender, size in enumerate((100, 4096)):
            for pair in pairs:
                pair[sender].sendall(bytes(size))
            for pair in pairs:
                pair[1 - sender].recv(size, socket.MSG_WAITALL)


def copies() -> None:
    """Writes one buffer to a file in memory, and reads that into another, in pieces of many sizes."""
    source, target = mmap.mmap(-1, 16 * MIB), mmap.mmap(-1, 16 * MIB)
    source[:] = target[:] = bytes(len(source))
    with open(os.memfd_create("copies"), "r+b", buffering=0) as file:
        ready(load=source, store=target)
        while True:
            for size in (40, 1000, 65536):
                for start in range(0, len(source), 65536):
                    os.pwrite(file.fileno(), memoryview(source)[start : start + size], start)
                    file.seek(start)
                    file.readinto(memoryview(target)[start : start + size])


def getppid() -> None:
    """Stays on one CPU, so that one copy of the per-CPU variables is in use."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ready()
    while True:
        os.getppid()


{"faults": faults, "loopback": loopback, "copies": copies, "getppid": getppid}[sys.argv[1]]()
