"""Whether following the advice `pad` and `shard` helps, and whether it is withheld where it would not."""

from advice_trials import Trial, try_advice
from harness import Bench, Command

# The kind, its subject, and the program's argument before and after the change.
CHANGES = (("pad", "adjacent.right", "adjacent", "padded"), ("shard", "total", "total", "shards"))
# Each thread's items, the items for each update, and whether advice is due.
LOADS = ((60_000_000, 4, True), (150_000_000, 4000, False))


def sharing_advice_job(bench: Bench) -> None:
    program = bench.program("count_items")
    for kind, subject, *layouts in CHANGES:
        for items, batch, is_due in LOADS:
            commands: list[Command] = [[program, layout, bench.scaled(items), batch] for layout in layouts]
            what = f"two threads count every {batch:,} items"
            try_advice(bench, Trial(kind, what, commands[0], commands[1], subject if is_due else None))
