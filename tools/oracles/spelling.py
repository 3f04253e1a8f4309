"""Brings the ways of writing one type to one form."""

import re
from functools import lru_cache

DEFAULT_ARGUMENT = re.compile(
    r",(allocator|less|hash|equal_to|default_delete|char_traits|Hash|StringHash|StringEq|Global|RandomState)\b"
    r"(<[^<>]*(<[^<>]*(<[^<>]*(<[^<>]*>[^<>]*)*>[^<>]*)*>[^<>]*)*>)?"
)
SYNONYMS = [
    (r"\b(const|volatile|struct|class|mut)\b", ""),
    (r"\b(\w+::)+", ""),
    (r"\b(long|short) (unsigned )?int\b", r"\2\1"),
    (r"(?i)\b(\d+)[ul]+\b", r"\1"),
    (r"\blong long\b", "long"),
    (r"\b(unsigned |signed )char\b", "char"),
    (r"\bbyte\b", "uint8"),
    (r"^runtime\.stringStruct$", "string"),
    (r"\b([\w.]+/)+", ""),
    (r"^(\*+)(.*)", r"\2\1"),
    (r"\s+", ""),
]


@lru_cache(maxsize=None)
def canonical(name: str) -> str:
    """Without namespaces, qualifiers or default arguments. The three kinds of char are one."""
    for pattern, replacement in SYNONYMS:
        name = re.sub(pattern, replacement, name)
    return DEFAULT_ARGUMENT.sub("", name).replace("basic_string<char>", "string")


def as_one_slot(path: str) -> str:
    """Where a node has many slots, ".keys[]" and "[].key" both say what a census calls ".key"."""
    return re.sub(r"^(?:\[\])?\.(key|value)(?:s\[\])?", r".\1", path)


def alternatives(path: str) -> list[str]:
    """Those of ".{left|right}.key" are ".left.key" and ".right.key"."""
    choice = re.search(r"\{([^{}]*)\}", path)
    if not choice:
        return [path]
    before, after = path[: choice.start()], path[choice.end() :]
    return [each for option in choice[1].split("|") for each in alternatives(before + option + after)]
