"""Whether following the advice `reorder` and `split` helps, and whether it is withheld where it would not."""

from advice_trials import Trial, try_advice
from harness import Bench, Command

# The kind, its subject, the program's argument before and after the change, and the visits.
CHANGES = (("reorder", "Account", "scattered", "together", 20_000_000), ("split", "Sale", "whole", "hot", 100_000_000))
# The number of objects, and whether advice is due.
SIZES = ((1 << 20, True), (1 << 7, False))


def layout_advice_job(bench: Bench) -> None:
    program = bench.program("visit_objects")
    for kind, subject, before, after, visits in CHANGES:
        for objects, is_due in SIZES:
            count = bench.scaled(visits * (1 if is_due else 10))
            commands: list[Command] = [[program, layout, objects, count] for layout in (before, after)]
            what = f"{objects:,} objects"
            try_advice(bench, Trial(kind, what, commands[0], commands[1], subject if is_due else None))
