"""A Python game that a trainer in the same process steps, with nothing serialised."""

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any

from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit
from tiltyard.core.steps import Actions, Command, Report
from tiltyard.core.user_code import blaming
from tiltyard.game.academy import Academy

_POLL_S = 0.1  # after this long without a decision, the trainer gets a turn to notice Ctrl-C


Make = Callable[..., Any]


def run_make(make: Make, academy: Academy) -> Any:
    """Let `make` add its agents to `academy`, which is also made the default Academy."""
    Academy._default = academy
    made = make(academy) if inspect.signature(make).parameters else make()
    if isinstance(made, Academy) and made is not academy:
        raise GameError(
            "`make` built an Academy of its own, which no trainer would see. "
            "Write `def make(academy):` and add the agents to that one."
        )
    return made


class DrivenGame:
    """A `LocalGame` around an Academy.

    The game is built at the first reset, so that `make` sees the environment parameters.
    """

    def __init__(self, make: Make, seed: int, num_areas: int = 1, timeout: float = 60) -> None:
        self._make, self._seed, self._num_areas, self._timeout = make, seed, num_areas, timeout
        self.academy: Academy | None = None
        self.made: Any = None  # what `make` has returned
        self._previous_default = Academy._default
        self._messages = b""
        self._awaits_actions = False
        self._seconds_without_report = 0.0

    def deliver(self, messages: bytes) -> None:
        self._messages += messages

    def reset(self) -> Report:
        return self._advance({}, reset=True)

    def step(self, actions: Mapping[str, Actions]) -> Report:
        return self._advance(actions, reset=False)

    def close(self) -> None:
        if self.academy:
            self.academy.close()
            Academy._default = self._previous_default

    def build(self) -> Any:
        """Run `make` with a new Academy, and return its result."""
        messages, self._messages = self._messages, b""
        with blaming():
            self.academy = Academy()
            self.academy._in_process = True
            self.academy._start_training(self._seed, self._num_areas, messages)
            self.made = run_make(self._make, self.academy)
        return self.made

    def first_report(self) -> Report:
        """After `build`, step until there is something to report."""
        assert self.academy
        with blaming():
            return self._step_until_report(self.academy)

    def _advance(self, actions: Mapping[str, Actions], *, reset: bool) -> Report:
        if self.academy is None:
            self.build()
            return self.first_report()
        messages, self._messages = self._messages, b""
        with blaming():
            if self._awaits_actions or reset:
                self.academy._act(Command(actions, reset, messages))
            elif messages:
                self.academy._deliver(messages)
            return self._step_until_report(self.academy)

    def _step_until_report(self, academy: Academy) -> Report:
        started = time.monotonic()
        while academy.running:
            report = academy._observe()
            self._awaits_actions = report is not None
            if report:
                self._seconds_without_report = 0.0
                return report
            academy._act(None)
            elapsed = time.monotonic() - started
            if elapsed > _POLL_S:
                self._seconds_without_report += elapsed
                if self._seconds_without_report > self._timeout:
                    raise GameError(
                        f"The game went {self._timeout} s without any agent asking the trainer for "
                        "a decision. Add agents with academy.add, give them a requester or call "
                        "request_decision(), and leave their Behavior's policy at 'default'."
                    )
                return Report(academy._policies.specs)
        raise GameQuit
