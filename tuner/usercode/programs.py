"""Any program as a learner: one process for each run, read through its pipes."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trainables import Failed, Learner, Metrics
from tuner.report_line import CHANNEL_VARIABLE
from tuner.usercode import events, file_writes, lifecycle, wandb_runs
from tuner.usercode.commands import SCRIPTS, Command, search_path
from tuner.usercode.input_links import InputLinks
from tuner.usercode.printed import LineReader
from tuner.usercode.process_groups import ProcessGroup
from tuner.usercode.process_output import Pipe, ProcessOutput
from tuner.usercode.run_context import FOLDER_VARIABLE, run_being_built, with_trial_dir
from tuner.usercode.sources import PRINTED, Sources
from tuner.usercode.target import Target

SAVE_SECONDS = 20.0
"""How long a resumable program may take to save after SIGTERM."""

_LOOK_SECONDS = 0.5
"""How often to look at event files, and how long a step's last scalars are waited for."""


class ProgramLearner(Learner, lifecycle.HostedCode):
    def __init__(
        self, target: Target, command: Command, inputs: Sequence[Path], *args: Any
    ) -> None:
        super().__init__(*args)
        self._target = target
        self._reader = LineReader(target.objectives)
        self._sources = Sources(target.objectives)
        self._written: list[str] = []
        self._ended = False
        self._last_look = self._last_logged = time.monotonic()
        with ExitStack() as held:
            self._run_folder = run_being_built(held).folder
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
            if self._group.leader.poll() is None:
                self._read(last=False)
            else:
                self._finish()
        if row is None and self._group.leader.returncode:
            raise Failed(self._output.why_failed("the program", self._group.leader.returncode))
        return row

    def wind_down(self) -> Metrics | None:
        return lifecycle.run_to_end(self)

    def suspend(self) -> Sequence[Metrics]:
        if not self._ended:
            self._finish(SAVE_SECONDS)
        return [row for row in iter(self._sources.take, None) if "pass" not in row]

    def written_files(self) -> list[str]:
        return self._written

    def close(self) -> None:
        with self._held:
            self._group.end(self._output.copy)
            self._output.copy(last=True)
            paths = os.fsdecode(self._written_list.read_bytes()).split("\0")[:-1]
            self._written = file_writes.shared(paths, self._run_folder, self._target.folder)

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
        if self._target.in_trial_dir:
            arguments = _with_absolute_scripts(arguments, command.files(), self._target.folder)
        started = time.time()
        try:
            self._group = ProcessGroup(
                arguments, self._folder, self._environment(params_file, channel)
            )
        except (OSError, ValueError) as error:
            raise Failed(f"cannot start {arguments[0]}: {error}") from None
        self._output = ProcessOutput(self._group.leader, held)
        held.callback(self._group.end)
        self._event_files = events.EventFiles(self._group.leader.pid, started)

    def _environment(self, params_file: Path, channel: Path) -> dict[str, str]:
        python_path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
        if self._target.in_trial_dir:
            # `python -m` and relative entries would have looked in the sweep file's folder.
            entries = [*(python_path.pop() or "").split(os.pathsep), ""]
            python_path += dict.fromkeys(str(self._target.folder / entry) for entry in entries)
        variables = {
            **os.environ,
            **wandb_runs.ENVIRONMENT,
            "WANDB_MODE": "disabled",
            "WANDB_SWEEP_ID": "tuner",
            "PATH": search_path(),
            "PWD": str(self._folder),
            "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
            "PYTHONUNBUFFERED": "1",
            "TUNER_SEED": str(self.seed),
            "TUNER_PARAMS_FILE": str(params_file),
            CHANNEL_VARIABLE: str(channel),
            FOLDER_VARIABLE: str(self._run_folder),
            file_writes.LIST_VARIABLE: str(self._written_list),
        }
        if self.data is not None:
            plain = isinstance(self.data, str | Path)
            variables["TUNER_DATA"] = str(self.data) if plain else json.dumps(self.data)
        return variables

    def _read(self, last: bool) -> None:
        printed = self._output.copy(last)
        # Read second and handled first, so that whatever was sent before a print is known by then.
        for line in self._channel.read(last)[1]:
            self._receive(line)
        for line in printed:
            self._sources.add(PRINTED, self._reader.read(line))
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
            self._sources.add(message["source"], *events.scalars(bytes.fromhex(message["event"])))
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
            self._sources.add("event files", *events.scalars(event))
            self._last_logged = time.monotonic()

    def _finish(self, save_seconds: float | None = None) -> None:
        self._ended = True
        self._group.end(lambda: self._read(last=False), save_seconds)
        self._read(last=True)
        self._sources.finish()


def _with_absolute_scripts(arguments: list[str], scripts: list[Path], folder: Path) -> list[str]:
    """Spell the program and its `scripts` so that they are found from outside `folder`."""
    names = {script.name for script in scripts}

    def is_script(argument: str) -> bool:
        named = argument.endswith(SCRIPTS) or Path(argument).name in names
        return named and Path(os.path.realpath(folder / argument)) in scripts

    # The program itself comes first, or after `env` and its variables.
    program = next((word for word in arguments if "=" not in word and Path(word).name != "env"), "")
    return [
        str(folder / word) if is_script(word) or (word == program and "/" in word) else word
        for word in arguments
    ]
