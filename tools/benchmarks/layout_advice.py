"""Whether following the advice `reorder` and `split` helps, and whether it is withheld where it would not."""

from advice_trials import Trial, try_advice
from harness import Bench, Command

# The kind, its subject, the program's argument before and after the change, the objects and the visits.
CHANGES = (
    ("reorder", "Account", "scattered", "together", 1 << 16, 40_000_000),
    ("split", "Sale", "whole", "hot", 1 << 20, 100_000_000),
)
FEW_OBJECTS = 128


def layout_advice_job(bench: Bench) -> None:
    program = bench.program("visit_objects")
    for kind, subject, before, after, many_objects, visits in CHANGES:
        for objects, count, named in ((many_objects, visits, subject), (FEW_OBJECTS, 5 * visits, None)):
            commands: list[Command] = [[program, layout, objects, bench.scaled(count)] for layout in (before, after)]
            try_advice(bench, Trial(kind, f"{objects:,} objects", commands[0], commands[1], named))
