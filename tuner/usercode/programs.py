"""Any program as a learner: one process for each run, read through its pipes."""

import json
import os
import socket
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trainables import Failed, Learner, Metrics
from tuner.folders import stamps
from tuner.usercode import file_writes, lifecycle, tensorboard_events, wandb_real_runs
from tuner.usercode.commands import Command
from tuner.usercode.environment import program_variables
from tuner.usercode.input_links import InputLinks
from tuner.usercode.metric_sources import MetricSources
from tuner.usercode.process_groups import ProcessGroup
from tuner.usercode.process_output import Pipe, ProcessOutput
from tuner.usercode.run_context import run_being_built, with_trial_dir
from tuner.usercode.target import Target

SAVE_SECONDS = 20.0
"""How long a resumable program may take to save after SIGTERM."""

_STILL_SECONDS = 0.25
"""A program is taken not to be saving once its files have not changed for this long."""
_STILL_SHARE_OF_PASS = 0.25
"""If the program must stop before its next pass, that time is at most this share of a pass."""
_MAX_WAIT_SECONDS = 4
"""A program whose files never stop changing is stopped after this long."""
_LOOK_SECONDS = 0.5
"""How often to look at event files, and how long a step's last scalars are waited for."""


def _rendezvous_variables() -> dict[str, str]:
    """Give `torchrun` and its ranks a free port, so that two runs do not meet on the default."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), str(probe.getsockname()[1]))


class ProgramLearner(Learner, lifecycle.HostedCode):
    def __init__(
        self, target: Target, command: Command, inputs: Sequence[Path], *args: Any
    ) -> None:
        super().__init__(*args)
        self._target = target
        self._sources = MetricSources(target.objectives, target.step)
        self._written: list[str] = []
        self._ended = False
        self._last_look = self._last_logged = time.monotonic()
        self._passes_at = deque([time.monotonic()], maxlen=2)
        with ExitStack() as held:
            run = run_being_built(held)
            self._run_folder, self._wandb = run.folder, run.wandb
            self.params = with_trial_dir(dict(self.params), self._run_folder)
            self._folder = self._run_folder if target.in_trial_dir else target.folder
            if target.in_trial_dir:
                held.callback(InputLinks(target.folder, self._run_folder, inputs).remove)
            self._start(command, held)
            self._held = held.pop_all()

    def step(self) -> Metrics | None:
        patience = 0.001
        while (row := self._sources.take()) is None and not self._ended:
            # An exit wakes nobody if a child keeps the pipes open, so look again, ever less often.
            woken = self._output.wait(patience, self._channel.descriptor)
            patience = 0.001 if woken else min(2 * patience, _LOOK_SECONDS / 2)
            # Lines that have left the pipes would be lost, and a resumed run does not repeat them.
            with lifecycle.uninterrupted():
                if self._group.leader.poll() is None:
                    self._read(last=False)
                else:
                    self._finish()
        if row is None and self._group.leader.returncode:
            raise Failed(self._output.why_failed("the program", self._group.leader.returncode))
        if row is None:
            self._sources.check()
        self._passes_at.append(time.monotonic())
        return row

    def wind_down(self) -> Metrics | None:
        return lifecycle.run_to_end(self)

    def suspend(self) -> Sequence[Metrics]:
        if not self._ended:
            self._wait_until_files_are_still()
            self._finish(SAVE_SECONDS)
        return [row for row in iter(self._sources.take, None) if "pass" not in row]

    def written_files(self) -> list[str]:
        return self._written

    def close(self) -> None:
        with self._held:
            has_real_run = self._wandb and "wandb" in self._sources
            grace = wandb_real_runs.FINISH_SECONDS if has_real_run else None
            self._group.end(self._output.copy, grace)
            self._output.copy(last=True)
            paths = os.fsdecode(self._written_list.read_bytes()).split("\0")[:-1]
            self._written = file_writes.shared(paths, self._run_folder, self._target.folder)

    def _wait_until_files_are_still(self) -> None:
        """Scripts save just after they report, and SIGTERM then would leave half a checkpoint."""
        give_up, before = time.monotonic() + _MAX_WAIT_SECONDS, None
        still, between = _STILL_SECONDS, self._passes_at[-1] - self._passes_at[0]
        if self._target.changes_values and between:
            still = min(still, _STILL_SHARE_OF_PASS * between)
        while (now := stamps(self._run_folder)) != before and time.monotonic() < give_up:
            before = now
            time.sleep(still)
            self._read(last=False)

    def _start(self, command: Command, held: ExitStack) -> None:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
        params_file, channel = scratch / "params.json", scratch / "reports"
        params_file.write_text(json.dumps(self.params))
        self._written_list = scratch / "written"
        self._written_list.touch()
        os.mkfifo(channel)
        # Opened for writing too, so that it does not read as ended between two reports.
        self._channel = Pipe(os.open(channel, os.O_RDWR))
        held.callback(os.close, self._channel.descriptor)
        arguments = command.expand(self.params, self.seed, params_file, self._run_folder)
        variables = program_variables(
            self._target, self.seed, self.data, params_file, channel, self._run_folder
        )
        variables[file_writes.LIST_VARIABLE] = str(self._written_list)
        variables |= _rendezvous_variables()
        if self._wandb:
            del variables["WANDB_SWEEP_ID"]  # W&B's service knows no such sweep.
            variables["WANDB_MODE"] = self._wandb["mode"]
            variables[wandb_real_runs.OPTIONS_VARIABLE] = json.dumps(self._wandb)
        started = time.time()
        try:
            self._group = ProcessGroup(arguments, self._folder, {**os.environ, **variables})
        except (OSError, ValueError) as error:
            raise Failed(f"cannot start {arguments[0]}: {error}") from None
        self._output = ProcessOutput(self._group.leader, held)
        held.callback(self._group.end)
        self._event_files = tensorboard_events.EventFiles(self._group.leader.pid, started)

    def _read(self, last: bool) -> None:
        printed, error_lines = self._output.copy(last)
        for line in error_lines:
            self._sources.add_error_output(line)
        # Read second and handled first, so that whatever was sent before a print is known by then.
        for line in self._channel.read(last)[1]:
            self._receive(line)
        for line in printed:
            self._sources.add_output(line)
        now = time.monotonic()
        if now - self._last_logged > _LOOK_SECONDS:
            self._sources.settle()
        if last or now - self._last_look > _LOOK_SECONDS:
            self._last_look = now
            self._read_event_files(last)

    def _receive(self, line: str) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            print("A report was lost: two processes sent long ones at once.", file=sys.stderr)
            return
        self._last_logged = time.monotonic()
        if message.get("event"):
            self._sources.add(
                message["source"], *tensorboard_events.scalars(bytes.fromhex(message["event"]))
            )
        else:
            self._sources.add(message["source"], message.get("metrics", {}), message.get("step"))

    def _read_event_files(self, last: bool) -> None:
        if "tensorboard" in self._sources:
            return
        if not last:
            self._event_files.find_open()
        elif not self._sources.has_objective:
            self._event_files.find_named(self._folder)
        for event in self._event_files.new_events():
            self._sources.add("event files", *tensorboard_events.scalars(event))
            self._last_logged = time.monotonic()

    def _finish(self, save_seconds: float | None = None) -> None:
        self._ended = True
        self._group.end(lambda: self._read(last=False), save_seconds)
        self._read(last=True)
        self._sources.finish()
