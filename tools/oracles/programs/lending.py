"""A lending library, as work for CPython. subjects.py has its commands."""

import gc
import heapq
import random
import sys
import time
from collections import Counter
from types import CodeType

BOOKS = 30_000
READERS = 10_000


class Book:
    def __init__(self, number: int) -> None:
        self.title = f"volume {number} of subject{number % 1500}"
        self.year = 1900 + number % 120
        self.rating = random.random() * 5
        self.subjects = (number % 1500, number % 37)
        self.loans = 0


class Reader:
    def __init__(self, number: int) -> None:
        self.name = f"reader-{number}"
        self.history = [random.randrange(BOOKS) for _ in range(8)]
        self.likes = {random.randrange(37) for _ in range(4)}
        self.fines = 0.0

    def interest(self, book: Book) -> float:
        return book.rating + sum(subject in self.likes for subject in book.subjects)


class Library:
    def __init__(self) -> None:
        self.books = [Book(number) for number in range(BOOKS)]
        self.readers = {reader.name: reader for reader in map(Reader, range(READERS))}
        self.shelves: dict[str, list[int]] = {}
        for number, book in enumerate(self.books):
            self.shelves.setdefault(book.title.split()[-1], []).append(number)
        self.due: list[tuple[int, str]] = []
        self.years: Counter[int] = Counter()
        self.day = 0

    def recommend(self, reader: Reader) -> int:
        last = self.books[random.choice(reader.history)]
        shelf = self.shelves[last.title.split()[-1]]
        unread = [number for number in shelf if number not in reader.history]
        return max(unread, key=lambda number: reader.interest(self.books[number]))

    def step(self) -> None:
        self.day += 1
        reader = self.readers[f"reader-{random.randrange(READERS)}"]
        number = self.recommend(reader)
        book = self.books[number]
        book.loans += 1
        self.years[book.year] += 1
        reader.history[self.day % len(reader.history)] = number
        heapq.heappush(self.due, (self.day + random.randrange(5000), reader.name))
        while self.due and self.due[0][0] < self.day:
            self.readers[heapq.heappop(self.due)[1]].fines += 0.25


def list_objects(path: str) -> None:
    """Writes each object's address, its size, and the names of its type and that type's bases."""
    pending = [*gc.get_objects(), *range(-5, 257)]
    seen = set()
    kinds: dict[type, str] = {}
    with open(path, "w") as file:
        while pending:
            each = pending.pop()
            if id(each) in seen:
                continue
            seen.add(id(each))
            kind = type(each)
            if kind not in kinds:
                kinds[kind] = " ".join(base.__name__ for base in kind.__mro__)
            # A class's own __sizeof__ is that of its instances.
            print(id(each), getattr(kind, "__sizeof__")(each), kinds[kind], file=file)
            pending += [kind, *gc.get_referents(each)]
            if isinstance(each, dict):
                pending += each
            elif isinstance(each, CodeType):
                pending += [each.co_consts, each.co_names]


def main() -> None:
    random.seed(1)
    library = Library()
    for _ in range(10_000):
        library.step()
    print("done", flush=True)
    for command, argument in map(str.split, sys.stdin):
        if command == "work":
            end = time.monotonic() + int(argument) / 1000
            while True:
                for _ in range(100):
                    library.step()
                if time.monotonic() >= end:
                    break
        else:
            list_objects(argument)
        print("done", flush=True)


if __name__ == "__main__":
    main()
