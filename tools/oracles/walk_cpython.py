"""Walks the heap of CPython 3.11, from a list of its objects that the program has written."""

from pathlib import Path

from blocks import ANY_MEMBER, Heap

STRUCTS = {
    "int": "PyLongObject",
    "float": "PyFloatObject",
    "bytes": "PyBytesObject",
    "tuple": "PyTupleObject",
    "list": "PyListObject",
    "dict": "PyDictObject",
    "set": "PySetObject",
    "frozenset": "PySetObject",
    "code": "PyCodeObject",
    "function": "PyFunctionObject",
    "cell": "PyCellObject",
    "module": "PyModuleObject",
    "method": "PyMethodObject",
    "builtin_function_or_method": "PyCFunctionObject",
    "method_descriptor": "PyMethodDescrObject",
    "str": "PyASCIIObject",
    "type": "PyTypeObject",
}
CACHES = """LoadGlobal BinaryOp UnpackSequence CompareOp BinarySubscr Attr LoadMethod Call Precall
    StoreSubscr""".split()
TYPES = """PyObject PyGC_Head PyDictKeysObject PyDictKeyEntry PyDictUnicodeEntry PyDictValues setentry
    PyHeapTypeObject _PyRuntimeState _PyStackChunk pool_header char _Py_CODEUNIT""".split()
HEAP_TYPE, HAS_GC, MANAGED_DICT = 1 << 9, 1 << 14, 1 << 4
POOL_SIZE = 1 << 14


def note_keys(heap: Heap, keys: int) -> None:
    def get(member: str) -> int:
        return heap.get(keys, f"PyDictKeysObject.{member}")

    indices, index_bytes = heap.offset("PyDictKeysObject.dk_indices"), 1 << get("dk_log2_index_bytes")
    heap.note(keys, "PyDictKeysObject", indices + index_bytes)
    index_type = f"int{8 * index_bytes >> get('dk_log2_size')}_t"
    heap.note(keys + indices, index_type, index_bytes, "_dictkeysobject.dk_indices[]")
    entry = "PyDictKeyEntry" if get("dk_kind") == 0 else "PyDictUnicodeEntry"
    heap.note_array(keys + indices + index_bytes, entry, (2 << get("dk_log2_size")) // 3)


def note_code(heap: Heap, code: int) -> None:
    start = code + heap.offset("PyCodeObject.co_code_adaptive")
    size = 2 * heap.get(code, "PyCodeObject.ob_base.ob_size")
    for name in ("_Py_CODEUNIT", *(f"_Py{cache}Cache" for cache in CACHES)):
        heap.note(start, name, size, ANY_MEMBER)


def note_parts(heap: Heap, start: int, struct: str, size: int) -> None:
    """The blocks that an object owns, and the other views of its own bytes."""
    if struct == "PyListObject":
        count = heap.get(start, "PyListObject.allocated")
        heap.note_array(heap.get(start, "PyListObject.ob_item"), "PyObject*", count, "PyListObject.ob_item[]")
    elif struct == "PySetObject":
        heap.note_array(heap.get(start, "PySetObject.table"), "setentry", heap.get(start, "PySetObject.mask") + 1)
    elif struct == "PyDictObject":
        note_keys(heap, heap.get(start, "PyDictObject.ma_keys"))
    elif struct == "PyCodeObject":
        note_code(heap, start)
    elif struct == "PyASCIIObject":
        header = heap.size_of(struct)
        if heap.get(start, "PyASCIIObject.length") + header + 1 == size:
            heap.note(start + header, "char", size - header, ANY_MEMBER)
    elif struct == "PyTypeObject" and heap.get(start, "PyTypeObject.tp_flags") & HEAP_TYPE:
        if keys := heap.get(heap.note(start, "PyHeapTypeObject"), "PyHeapTypeObject.ht_cached_keys"):
            note_keys(heap, keys)


def note_preheader(heap: Heap, start: int) -> None:
    kind = heap.get(start, "PyObject.ob_type")
    flags = heap.get(kind, "PyTypeObject.tp_flags")
    if flags & HAS_GC:
        heap.note(start - 16, "PyGC_Head")
    if flags & MANAGED_DICT:
        heap.note(start - 24, "PyObject*", member=ANY_MEMBER)
        if values := heap.number(heap.note(start - 32, "PyDictValues*", member=ANY_MEMBER)):
            keys = heap.get(kind, "PyHeapTypeObject.ht_cached_keys")
            heap.note(values, "PyDictValues", 8 * heap.get(keys, "PyDictKeysObject.dk_nentries"))


def note_frames(heap: Heap, runtime: int) -> None:
    """Frames come and go in the thread's chunk, so only the types that it can hold are known."""
    thread = runtime + heap.offset("_PyRuntimeState._main_interpreter._initial_thread")
    chunk = heap.get(thread, "PyThreadState.datastack_chunk")
    for name in ("_PyInterpreterFrame", "PyObject*"):
        heap.note(chunk, name, heap.get(chunk, "_PyStackChunk.size"), ANY_MEMBER)


def walk_cpython(heap: Heap, runtime: int, objects: Path) -> None:
    heap.layouts.load([*TYPES, *STRUCTS.values(), "PyThreadState"])
    note_frames(heap, runtime)
    pools = set()
    for line in objects.read_text().splitlines():
        address, own_size, *kinds = line.split()
        start, size = int(address), int(own_size)
        struct = next((STRUCTS[kind] for kind in kinds if kind in STRUCTS), "PyObject")
        has_tail = struct in ("PyLongObject", "PyTupleObject", "PyBytesObject", "PyCodeObject")
        heap.note(start, struct, max(size, heap.size_of(struct)) if has_tail else None)
        note_parts(heap, start, struct, size)
        if struct != "PyTypeObject":
            note_preheader(heap, start)
        # Static objects lie far below the arenas.
        if size <= 256 and start >= 1 << 40:
            pools.add(start & -POOL_SIZE)
    for pool in pools:
        heap.note(pool, "pool_header")
