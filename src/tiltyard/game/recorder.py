"""Records what one agent sees and does, as a `.demo` file for imitation learning."""

import os
import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tiltyard.core.errors import AgentError
from tiltyard.game.policies import Record, as_steps, wire_name
from tiltyard.game.rules import whole
from tiltyard.wire.demo import DemoWriter

if TYPE_CHECKING:
    from tiltyard.game.lifecycle import Lifecycle


class DemoRecorder:
    """Give it to one agent as `recorder`. It records under any policy, and overwrites no file.

    It closes with the Academy, or after `max_steps` records; 0 is no limit. `recording` is read
    at the start of each episode, so that the file holds whole ones.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        folder: str | os.PathLike[str] = "Demonstrations",
        max_steps: int = 0,
    ) -> None:
        self.recording = True
        self._name, self._folder = name, Path(folder)
        self._max_steps = whole("DemoRecorder", "max_steps", max_steps, 0)
        self._path: Path | None = None
        self._writer: DemoWriter | None = None
        self._owner: Lifecycle | None = None
        self._in_episode = self._closed = False

    @property
    def path(self) -> Path | None:
        """None until the first record."""
        return self._path

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        writer, self._writer, self._closed = self._writer, None, True
        if writer:
            writer.close()

    def _write(self, member: "Lifecycle", record: Record, *, first: bool, done: bool) -> None:
        self._owner = self._owner or member
        if member is not self._owner:
            raise AgentError(f"{member.label} shares a DemoRecorder. Give each agent its own.")
        if first:
            self._in_episode = self.recording
        if self._closed or not self._in_episode:
            return
        if self._writer is None:
            name = re.sub(r"[^a-zA-Z0-9 -]", "", self._name or member.behavior.name)[:16] or "Demo"
            try:
                file = self._create(name)
            except OSError as error:
                raise AgentError(
                    f"{member.label} cannot record in {self._folder}: {error.strerror}. "
                    "Give its DemoRecorder another folder."
                ) from error
            self._writer = DemoWriter(file, name, wire_name(member.behavior), member.spec)
            member.home()._stepper.recorders.append(self)
        self._writer.write(as_steps(member.spec, [record]), done, member.actions)
        if self._writer.steps == self._max_steps:
            self.close()

    def _create(self, name: str) -> BinaryIO:
        self._folder.mkdir(parents=True, exist_ok=True)
        numbers = count()
        self._path = self._folder / f"{name}.demo"
        while True:
            try:
                return self._path.open("xb")  # several workers may be choosing at once
            except FileExistsError:
                self._path = self._folder / f"{name}_{next(numbers)}.demo"
