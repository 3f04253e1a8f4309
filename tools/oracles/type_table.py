"""How many of the timer's samples get a type, and how many of those are right.

docs/type-accuracy.md has the method.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, NamedTuple

from commands import percent, print_heading, print_row
from evidence import accesses, gather, read_evidence
from images import disassembly
from layouts import Layouts
from subjects import SUBJECTS
from truth import Truth, Verdict

UNTYPED = "untyped"


@dataclass
class TypeOptions:
    addrtop: Path
    keep: Path
    again: bool
    listed: int


class Instruction(NamedTuple):
    place: str
    function: str
    answer: str


@dataclass
class Weights:
    """Samples by a key. An instruction's samples are shared among the addresses that it was seen to access."""

    by_key: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def total(self) -> float:
        return sum(self.by_key.values())

    def commonest(self, count: int) -> list[tuple[str, float]]:
        return sorted(self.by_key.items(), key=lambda each: -each[1])[:count]


@dataclass
class Score:
    samples: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    # Whether each sample in the program's own file, as against its libraries, has a type.
    own: Counter[bool] = field(default_factory=Counter)
    # For UNTYPED and each verdict, the truths behind each instruction.
    outcomes: defaultdict[str, defaultdict[Instruction, Weights]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Weights))
    )

    def instructions(self, *outcomes: str) -> set[Instruction]:
        return {instruction for each in outcomes for instruction in self.outcomes[each]}

    def count(self, *verdicts: Verdict) -> float:
        return sum(truths.total() for each in verdicts for truths in self.outcomes[each.value].values())


def score_of(addrtop: Path, program: Path, layouts: Layouts) -> Score:
    evidence = read_evidence(program.parent)
    samples = Counter(
        (int(row["ip"], 16), row["function"], row["type"], row["member"], row["untyped"])
        for row in accesses(addrtop, program.parent, "function,type,member,untyped")
        if int(row["ip"], 16) in evidence.code
    )
    truth = Truth(evidence, program, layouts)
    truth.learn_types(name for _, _, name, _, _ in samples if name)

    score = Score(samples=samples.total())
    for (ip, function, name, member, reason), count in samples.items():
        file, own_address = evidence.code[ip]
        if file == str(program):
            score.own[bool(name)] += count
        if not name:
            score.reasons[reason] += count
        answer = (member if member.startswith(name) else f"{name} / {member}") if name else reason
        instruction = Instruction(f"{file}+{own_address:#x}", function, answer)
        addresses = evidence.probes.get(ip, [0])
        for address in addresses:
            outcome = truth.judge(address, name, member).value if name else UNTYPED
            true_name = truth.describe(address) or (evidence.images.name_at(address) if address else "not probed")
            score.outcomes[outcome][instruction].by_key[true_name] += count / len(addresses)
    return score


def measure(name: str, options: TypeOptions) -> Score:
    subject = SUBJECTS[name]
    program = options.keep / name / subject.file
    if not options.again and not program.exists():
        print(f"building {name}", file=sys.stderr)
        program.parent.mkdir(parents=True, exist_ok=True)
        subject.build(program)
    layouts = Layouts(program, subject.language)
    if not options.again:
        print(f"measuring {name}", file=sys.stderr)
        gather(options.addrtop, subject, program, layouts)
    return score_of(options.addrtop, program, layouts)


def disassemble(places: Iterable[str]) -> dict[str, str]:
    by_file = defaultdict(list)
    for place in set(places):
        by_file[place.rpartition("+")[0]].append(place)
    texts: dict[str, str] = {}
    for file, its_places in by_file.items():
        texts.update(zip(its_places, disassembly(file, [int(each.rpartition("+")[2], 16) for each in its_places])))
    return texts


def print_instructions(title: str, score: Score, count: int) -> None:
    heaviest = {
        outcome: sorted(score.outcomes[outcome].items(), key=lambda each: -each[1].total())[:count]
        for outcome in (Verdict.WRONG.value, UNTYPED, Verdict.TYPE_RIGHT.value, Verdict.UNCHECKED.value)
    }
    texts = disassemble(instruction.place for ranked in heaviest.values() for instruction, _ in ranked)
    for outcome, ranked in heaviest.items():
        total = sum(truths.total() for truths in score.outcomes[outcome].values())
        print(f"\n{title}, {outcome}: {percent(total, score.samples)}")
        for (place, function, answer), truths in ranked:
            true_names = ", ".join(name for name, _ in truths.commonest(2))
            share = 100 * truths.total() / score.samples
            print(f"{share:6.2f}%  {Path(place).name}  {function}  {texts[place]}")
            print(f"         answer: {answer}  truth: {true_names}")


def print_type_table(names: list[str], options: TypeOptions) -> None:
    scores = {SUBJECTS[name].title: measure(name, options) for name in names}
    print_heading("Coverage", "Samples", "With a type", "In its own file", "By instruction", "Most others")
    for title, score in scores.items():
        reasons = score.reasons.most_common(3)
        typed = len(score.instructions(*(verdict.value for verdict in Verdict)))
        print_row(
            title,
            f"{score.samples:,}",
            percent(score.samples - score.reasons.total(), score.samples),
            percent(score.own[True], score.own.total()),
            percent(typed, typed + len(score.instructions(UNTYPED))),
            ", ".join(f"{percent(count, score.samples)} `{reason}`" for reason, count in reasons),
        )
    print()
    print_heading("Precision", "Answers", "Checked", "Right", "By instruction", "Checked to the member")
    for title, score in scores.items():
        answers = score.count(*Verdict)
        checked = answers - score.count(Verdict.UNCHECKED)
        wrong = score.instructions(Verdict.WRONG.value)
        never_wrong = score.instructions(Verdict.RIGHT.value, Verdict.TYPE_RIGHT.value) - wrong
        print_row(
            title,
            f"{answers:,.0f}",
            percent(checked, answers),
            percent(score.count(Verdict.RIGHT, Verdict.TYPE_RIGHT), checked),
            percent(len(never_wrong), len(never_wrong) + len(wrong)),
            percent(score.count(Verdict.RIGHT, Verdict.WRONG), answers),
        )
    if options.listed:
        for title, score in scores.items():
            print_instructions(title, score, options.listed)
