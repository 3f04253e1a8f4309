"""What the jobs on advice share: whether a program gets the advice, and what following it gains."""

import json
import sys
from dataclasses import dataclass
from functools import partial

from files import in_ms
from harness import Bench, Command, print_row, run


@dataclass
class Trial:
    """A program before and after the change that the advice `kind` proposes."""

    kind: str
    what: str  # the program, in a few words for the table
    before: Command
    after: Command
    # What the advice must name, or a part of that. None for a like program that must not get it.
    subject: str | None
    record_flags: Command = ("--source", "timer")
    cpu: int | None = None  # to pin the program to


def advised_subjects(bench: Bench, trial: Trial, program: Command) -> list[str]:
    recording = bench.folder / "advice.data"
    pinning: Command = [] if trial.cpu is None else ["taskset", "-c", trial.cpu]
    run([bench.addrtop, "record", *trial.record_flags, "-o", recording, "--", *pinning, *program])
    report = json.loads(run([bench.addrtop, "report", "-i", recording, "--format", "json"]).output)
    return [advice["subject"] for advice in report["advice"] if advice["kind"] == trial.kind]


def check_advice(bench: Bench, trial: Trial) -> None:
    """Ends the benchmark unless the advice is given where it is due, and gone once it is followed."""
    given = advised_subjects(bench, trial, trial.before)
    is_right = not given if trial.subject is None else any(trial.subject in subject for subject in given)
    if not is_right:
        sys.exit(f"{trial.what}: expected `{trial.kind}` for {trial.subject or 'nothing'}, and got it for {given}")
    if left := advised_subjects(bench, trial, trial.after):
        sys.exit(f"{trial.what}: `{trial.kind}` is still advised for {left} after the change")


def try_advice(bench: Bench, trial: Trial) -> None:
    """Checks the advice, then prints the program's time after the change beside its time before."""
    check_advice(bench, trial)
    after, before = bench.interleave(partial(run, trial.after, trial.cpu), partial(run, trial.before, trial.cpu))
    verdict = "not advised" if trial.subject is None else "advised"
    print_row(f"`{trial.kind}`, {verdict}: {trial.what}, ms", in_ms(after), "before the change", in_ms(before))
