"""Walks the heap of Redis 7.0: its key space, its commands and its clients."""

from typing import Iterator

from blocks import ANY_MEMBER, Heap

TYPES = """redisServer redisDb dict dictEntry dictType redisObject zset zskiplist zskiplistNode quicklist
    quicklistNode intset list listNode client connection aeEventLoop aeFileEvent hdr_histogram
    sdshdr8 sdshdr16 sdshdr32 redisCommand char int64_t""".split()
RAW, HASH_TABLE, INTSET, SKIPLIST, EMBEDDED, QUICKLIST, LISTPACK = 0, 2, 6, 7, 8, 9, 11
SDS_HEADERS = {1: "sdshdr8", 2: "sdshdr16", 3: "sdshdr32"}


def note_sds(heap: Heap, text: int) -> None:
    flags = heap.number(text - 1, 1)
    room = flags >> 3
    # The shortest strings have no header but their flags.
    if header := SDS_HEADERS.get(flags & 7):
        start = text - heap.size_of(header)
        room = heap.get(start, f"{header}.alloc")
        heap.note(start, header, text + room + 1 - start)
    # An sds is a char*, and its flags are s[-1].
    heap.note(text - 1, "char", room + 2, ANY_MEMBER)


def note_listpack(heap: Heap, start: int) -> None:
    heap.note(start, "char", heap.number(start, 4), ANY_MEMBER)


def entries(heap: Heap, table: int) -> Iterator[tuple[int, int]]:
    """Notes a dict, and gives its keys and values."""
    heap.note(table, "dict")
    heap.follow(table, "dict.type", "dictType")
    for half, buckets in enumerate(heap.pointers(table + heap.offset("dict.ht_table"), 2)):
        if not buckets:
            continue
        count = 1 << heap.number(table + heap.offset("dict.ht_size_exp") + half, 1)
        heap.note_array(buckets, "dictEntry*", count, "dict.ht_table[][]")
        for first in heap.pointers(buckets, count):
            for entry in heap.chain(first, "dictEntry.next"):
                key, value = heap.pointers(heap.note(entry, "dictEntry"), 2)
                yield key, value


def note_sorted_set(heap: Heap, start: int) -> None:
    heap.note(start, "zset")
    for member, _ in entries(heap, heap.get(start, "zset.dict")):
        note_sds(heap, member)
    node = heap.get(heap.follow(start, "zset.zsl", "zskiplist"), "zskiplist.header")
    levels = heap.offset("zskiplistNode.level")
    # A node does not know its height, which is the number of lists that it is in.
    heights = {node: 32}
    for level in range(32):
        each = node
        while each := heap.number(each + levels + 16 * level):
            heights[each] = level + 1
    for each, height in heights.items():
        heap.note(each, "zskiplistNode", levels + 16 * height)


def note_object(heap: Heap, start: int) -> None:
    encoding = heap.get(heap.note(start, "redisObject"), "redisObject.encoding") >> 4
    value = heap.get(start, "redisObject.ptr")
    if encoding in (RAW, EMBEDDED):
        note_sds(heap, value)
    elif encoding == LISTPACK:
        note_listpack(heap, value)
    elif encoding == SKIPLIST:
        note_sorted_set(heap, value)
    elif encoding == INTSET:
        heap.note(value, "intset")
    elif encoding == HASH_TABLE:
        for pair in entries(heap, value):
            for text in filter(None, pair):
                note_sds(heap, text)
    elif encoding == QUICKLIST:
        for node in heap.chain(heap.get(heap.note(value, "quicklist"), "quicklist.head"), "quicklistNode.next"):
            note_listpack(heap, heap.get(heap.note(node, "quicklistNode"), "quicklistNode.entry"))


def note_client(heap: Heap, client: int) -> None:
    heap.note(client, "client")
    heap.follow(client, "client.conn", "connection")
    heap.follow(client, "client.reply", "list")
    heap.note(heap.get(client, "client.buf"), "char", heap.get(client, "client.buf_usable_size"), "client.buf[]")
    note_sds(heap, heap.get(client, "client.querybuf"))


def walk_redis(heap: Heap, server: int) -> None:
    heap.layouts.load(TYPES)
    database = heap.follow(server, "redisServer.db", "redisDb")
    for key, value in entries(heap, heap.get(database, "redisDb.dict")):
        note_sds(heap, key)
        note_object(heap, value)
    for table in ("expires", "blocking_keys", "watched_keys"):
        list(entries(heap, heap.get(database, f"redisDb.{table}")))
    for name, command in entries(heap, heap.get(server, "redisServer.commands")):
        note_sds(heap, name)
        if histogram := heap.follow(command, "redisCommand.latency_histogram", "hdr_histogram"):
            counts, length = (heap.get(histogram, f"hdr_histogram.{each}") for each in ("counts", "counts_len"))
            heap.note_array(counts, "int64_t", length, "hdr_histogram.counts[]")
    for node in heap.chain(heap.get(heap.follow(server, "redisServer.clients", "list"), "list.head"), "listNode.next"):
        note_client(heap, heap.get(heap.note(node, "listNode"), "listNode.value"))
    loop = heap.follow(server, "redisServer.el", "aeEventLoop")
    heap.note_array(heap.get(loop, "aeEventLoop.events"), "aeFileEvent", heap.get(loop, "aeEventLoop.setsize"))
