"""Primal-dual batch gradient: x ← x − σ·(the mean of g_t(x)), which costs a pass."""

from trainables.policy_evaluation.saddle import SaddlePoint


class Pdbg(SaddlePoint):
    def advance(self, spent: int, count: int) -> None:
        if (spent + count) // self.n > spent // self.n:
            self.vectors[:, :2, : self.d] += self.mean_step()
