"""Walks the heap of SQLite 3.40: a connection, its statements and its page cache."""

from blocks import ANY_MEMBER, Heap

TYPES = """sqlite3 Db Btree BtShared Pager PCache PCache1 PGroup PgHdr1 PgHdr MemPage Schema Vdbe VdbeOp
    sqlite3_value KeyInfo CollSeq sqlite3_context sqlite3_mutex u8""".split()
P4_COLLSEQ, P4_KEYINFO, P4_FUNCCTX = -2, -8, -15


def note_statement(heap: Heap, statement: int) -> None:
    def note_member(name: str, member: str, count: str, owner: str = "") -> int:
        length = heap.get(statement, f"Vdbe.{count}")
        return heap.note_array(heap.get(statement, f"Vdbe.{member}"), name, length, owner)

    heap.note(statement, "Vdbe")
    note_member("sqlite3_value", "aMem", "nMem")
    note_member("sqlite3_value", "aVar", "nVar")
    note_member("VdbeCursor*", "apCsr", "nCursor", "Vdbe.apCsr[]")
    first = note_member("VdbeOp", "aOp", "nOp")
    for number in range(heap.get(statement, "Vdbe.nOp")):
        op = first + number * heap.size_of("VdbeOp")
        kind, operand = heap.get(op, "VdbeOp.p4type", signed=True), heap.get(op, "VdbeOp.p4")
        if kind == P4_COLLSEQ:
            heap.note(operand, "CollSeq")
        elif kind == P4_KEYINFO:
            fields = heap.get(operand, "KeyInfo.nAllField")
            heap.note(operand, "KeyInfo", heap.offset("KeyInfo.aColl") + 8 * fields)
            heap.note(heap.get(operand, "KeyInfo.aSortFlags"), "u8", fields, "KeyInfo.aSortFlags[]")
        elif kind == P4_FUNCCTX:
            arguments = heap.get(operand, "sqlite3_context.argc")
            heap.note(operand, "sqlite3_context", heap.offset("sqlite3_context.argv") + 8 * arguments)


def note_pages(heap: Heap, cache: int) -> None:
    heap.follow(cache, "PCache1.pGroup", "PGroup")
    count = heap.get(cache, "PCache1.nHash")
    buckets = heap.note_array(heap.get(cache, "PCache1.apHash"), "PgHdr1*", count, "PCache1.apHash[]")
    for first in heap.pointers(buckets, count):
        for page in heap.chain(first, "PgHdr1.pNext"):
            heap.note(page, "PgHdr1")
            # Many members point into a page's bytes.
            heap.note(heap.get(page, "PgHdr1.page.pBuf"), "u8", heap.get(cache, "PCache1.szPage"), ANY_MEMBER)
            heap.follow(heap.follow(page, "PgHdr1.page.pExtra", "PgHdr"), "PgHdr.pExtra", "MemPage")


def walk_sqlite(heap: Heap, variable: int) -> None:
    heap.layouts.load(TYPES)
    connection = heap.note(heap.number(variable), "sqlite3")
    heap.follow(connection, "sqlite3.mutex", "sqlite3_mutex")
    for statement in heap.chain(heap.get(connection, "sqlite3.pVdbe"), "Vdbe.pVNext"):
        note_statement(heap, statement)
    database = heap.get(connection, "sqlite3.aDb")
    heap.follow(database, "Db.pSchema", "Schema")
    shared = heap.follow(heap.follow(database, "Db.pBt", "Btree"), "Btree.pBt", "BtShared")
    cache = heap.follow(heap.follow(shared, "BtShared.pPager", "Pager"), "Pager.pPCache", "PCache")
    note_pages(heap, heap.follow(cache, "PCache.pCache", "PCache1"))
