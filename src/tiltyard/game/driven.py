"""A Python game that a trainer in the same process steps, with nothing serialised."""

import time
from collections.abc import Mapping
from typing import Any

from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit
from tiltyard.core.steps import Actions, Command, Report
from tiltyard.core.user_code import blaming
from tiltyard.game.academy import Academy
from tiltyard.game.loading import Make, build

_QUIET_S = 0.1  # of steps without a record, after which the trainer gets a turn to notice Ctrl-C


class DrivenGame:
    """It is built at the first reset, so that `make` sees the parameters, as it does over gRPC."""

    def __init__(self, make: Make, seed: int, num_areas: int = 1, timeout: float = 60) -> None:
        self._make, self._seed, self._num_areas, self._timeout = make, seed, num_areas, timeout
        self._academy: Academy | None = None
        self._previous_default = Academy._default
        self._messages = b""
        self._waiting = False  # in the middle of a step, for the trainer's answer
        self._quiet = 0.0
        self.made: Any = None  # what `make` has returned

    @property
    def academy(self) -> Academy | None:
        return self._academy

    def deliver(self, messages: bytes) -> None:
        self._messages += messages

    def reset(self) -> Report:
        return self._obey({}, reset=True)

    def step(self, actions: Mapping[str, Actions]) -> Report:
        return self._obey(actions, reset=False)

    def close(self) -> None:
        if self._academy:
            self._academy.close()
            Academy._default = self._previous_default

    def build(self) -> Any:
        """Run `make`, and return what it does."""
        messages, self._messages = self._messages, b""
        with blaming():
            self._academy = Academy()
            self._academy._driven = True
            self._academy._join_trainer(self._seed, self._num_areas, messages)
            self.made = build(self._make, self._academy)
        return self.made

    def play_to_a_record(self) -> Report:
        assert self._academy
        with blaming():
            return self._play(self._academy)

    def _obey(self, actions: Mapping[str, Actions], reset: bool) -> Report:
        if self._academy is None:
            self.build()
            return self.play_to_a_record()
        messages, self._messages = self._messages, b""
        with blaming():
            if self._waiting or reset:
                self._academy._stepper.act(Command(actions, reset, messages))
            elif messages:
                self._academy._stepper.deliver(messages)
            return self._play(self._academy)

    def _play(self, academy: Academy) -> Report:
        stepper, started = academy._stepper, time.monotonic()
        while academy.running:
            report = stepper.observe()
            self._waiting = report is not None
            if report:
                self._quiet = 0.0
                return report
            stepper.act(None)
            if (quiet := time.monotonic() - started) > _QUIET_S:
                self._quiet += quiet
                if self._quiet > self._timeout:
                    raise GameError(
                        f"The game went {self._timeout} s without any agent asking the trainer for "
                        "a decision. Add agents with academy.add, give them a requester or call "
                        "request_decision(), and leave their Behavior's policy at 'default'."
                    )
                return Report(stepper.policies.specs)
        raise GameQuit
