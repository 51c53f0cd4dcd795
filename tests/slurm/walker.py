"""A learner and a program that keep a diary, and crawl for as long as the file `slow` exists."""

import os
import random
import signal
import socket
import sys
import time
from pathlib import Path

from trainables import Learner


def take_pass(x, number):
    time.sleep(2 if Path(os.environ["HOME"], "slow").exists() else 0)
    with Path(os.environ["HOME"], f"diary-{socket.gethostname()}").open("a") as diary:
        print(x, number, os.environ.get("CUDA_VISIBLE_DEVICES"), file=diary)
    return x + random.Random(f"{x} {number}").random()


class Walker(Learner):
    passes = 0

    def step(self):
        self.passes += 1
        return {"loss": take_pass(self.params["x"], self.passes)}

    def state(self):
        return {"passes": self.passes}

    def load(self, state):
        self.passes = state["passes"]


if __name__ == "__main__":
    x = int(sys.argv[1].partition("=")[2])
    if x % 2:  # It exits as if it had finished, as Lightning does. The others die.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for number in range(1, 101):
        print(f"loss={take_pass(x, number)}", flush=True)
