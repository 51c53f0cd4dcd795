"""The problem of `descent.py` as a program, which saves just after it prints."""

import json
import random
import sys
import time
from pathlib import Path

lr, file = float(sys.argv[1].removeprefix("lr=")), Path(sys.argv[2], "state.json")
x, first = json.loads(file.read_text()) if file.exists() else (5.0, 0)
for done in range(first, 4):
    time.sleep(0.3)
    x -= lr * (x + random.Random(f"0/{done}").gauss(0, 0.3))
    print(json.dumps({"epoch": done, "loss": x * x}), flush=True)
    file.with_suffix(".new").write_text(json.dumps([x, done + 1]))
    file.with_suffix(".new").replace(file)
