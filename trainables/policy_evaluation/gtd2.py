"""GTD2: x ← x − σ·g_t(x), with t uniform."""

from trainables.policy_evaluation.saddle import SaddlePoint


class Gtd2(SaddlePoint):
    def advance(self, spent: int, count: int) -> None:
        self.descend(count)
