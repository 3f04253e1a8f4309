"""The project's goals for speed, and how a run compares with them."""

import statistics
from dataclasses import dataclass
from typing import Sequence


@dataclass
class Goal:
    """All figures are ratios or shares, of which less is better."""

    job: str
    most: float
    ours: float
    floor: float | None = None  # the least that the job could cost
    floor_name: str = ""

    def verdict(self) -> str:
        if self.ours <= self.most:
            return "met"
        return "bounded" if self.floor is not None and self.floor > self.most else "**missed**"


def ratio(ours: Sequence[float], its: Sequence[float]) -> float:
    return statistics.median(ours) / statistics.median(its)


def print_goals(goals: Sequence[Goal]) -> None:
    if not goals:
        return
    print("\n| Job | Goal | addrtop | Floor | Verdict |\n|---|---|---|---|---|")
    for goal in goals:
        floor = "" if goal.floor is None else f"{goal.floor:.3g}: {goal.floor_name}"
        print(f"| {goal.job} | ≤ {goal.most:.3g} | {goal.ours:.3g} | {floor} | {goal.verdict()} |")
