"""Records what one agent sees and does, as a `.demo` file for imitation learning."""

import os
import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tiltyard.core.errors import AgentError
from tiltyard.core.steps import Actions, Steps
from tiltyard.game.utils import check_int
from tiltyard.wire.demo import DemoWriter

if TYPE_CHECKING:
    from tiltyard.game.base_agent import BaseAgentImpl


class DemoRecorder:
    """Records one agent under any policy. Give it to that agent as `recorder`.

    It never overwrites a file. It closes with the Academy, or after `max_steps` records; 0 means no
    limit. Set `recording` to False to pause. That takes effect at the start of the next episode.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        folder: str | os.PathLike[str] = "Demonstrations",
        max_steps: int = 0,
    ) -> None:
        self.recording = True
        self._name = name
        self._folder = Path(folder)
        self._max_steps = check_int("DemoRecorder", "max_steps", max_steps, 0)
        self._path: Path | None = None
        self._writer: DemoWriter | None = None
        self._owner: BaseAgentImpl | None = None
        self._in_episode = self._closed = False

    @property
    def path(self) -> Path | None:
        """The path of the file, or None until the first record."""
        return self._path

    @property
    def closed(self) -> bool:
        """Whether the file is finished."""
        return self._closed

    def close(self) -> None:
        """Finish the file. Closing the Academy does this too."""
        self._closed = True
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _write(
        self, impl: "BaseAgentImpl", record: Steps, previous: Actions, *, first: bool, done: bool
    ) -> None:
        self._owner = self._owner or impl
        if impl is not self._owner:
            raise AgentError(f"{impl.label} shares a DemoRecorder. Give each agent its own.")
        if first:
            self._in_episode = self.recording
        if self._closed or not self._in_episode:
            return
        if self._writer is None:
            name = re.sub(r"[^a-zA-Z0-9 -]", "", self._name or impl.behavior.name)[:16] or "Demo"
            try:
                file = self._create(name)
            except OSError as error:
                raise AgentError(
                    f"{impl.label} cannot record in {self._folder}: {error.strerror}. "
                    "Give its DemoRecorder another folder."
                ) from error
            self._writer = DemoWriter(file, name, impl.behavior.full_name, impl.spec)
            impl.academy._recorders.append(self)
        self._writer.write(record, done, previous)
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
