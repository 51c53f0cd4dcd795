"""Keeps the time for a worker, in a process of its own: `python watchdog.py PID DESCRIPTOR`.

The worker cannot do that itself. Native code may hold its interpreter for ever, and after SIGSTOP
or a laptop's sleep its clock has jumped, although its trial had no time to work. The two share
three numbers through the file at DESCRIPTOR.
"""

import mmap
import os
import signal
import sys
import time

AWAKE, DEADLINE, KILL_AFTER = range(3)
"""The seconds for which the worker could run; the reading at which it is sent SIGALRM, or 0; and
the seconds after that at which it is killed."""
TICK_SECONDS = 0.05
_LONGEST_TICK = 0.5


def watch(pid: int, descriptor: int) -> None:
    import psutil

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    shared, worker = memoryview(mmap.mmap(descriptor, 0)).cast("d"), psutil.Process(pid)
    last, signalled_for = time.monotonic(), 0.0
    while os.getppid() == pid:
        time.sleep(TICK_SECONDS)
        tick, last = min(time.monotonic() - last, _LONGEST_TICK), time.monotonic()
        if worker.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            shared[AWAKE] += tick
        if (deadline := shared[DEADLINE]) and shared[AWAKE] >= deadline:
            if shared[AWAKE] >= deadline + shared[KILL_AFTER]:
                worker.kill()
            elif deadline != signalled_for:
                signalled_for = deadline
                worker.send_signal(signal.SIGALRM)


if __name__ == "__main__":
    watch(*map(int, sys.argv[1:]))
