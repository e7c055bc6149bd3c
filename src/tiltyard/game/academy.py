"""The Academy: it steps a game's agents, and connects them to a trainer."""

import argparse
import atexit
import logging
import random
import time
from itertools import count
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

import numpy as np

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.game.member import Actor
from tiltyard.game.policies import Policies
from tiltyard.game.rules import whole
from tiltyard.game.services import Event, Parameters, Stats, Timers
from tiltyard.game.stepper import Stepper
from tiltyard.wire.channels import SideChannel

if TYPE_CHECKING:
    from tiltyard.game.link import Link

log = logging.getLogger(__name__)

A = TypeVar("A", bound=Actor)
_MOST_LAG_S = 0.25  # that fixed-rate stepping makes up for; beyond it the game just runs late


class Academy:
    """With a `port` it tries once to reach a trainer there, whose seed then replaces `seed`."""

    _default: ClassVar["Academy | None"] = None

    def __init__(self, *, port: int | None = None, seed: int = 0) -> None:
        self.on_reset: Event[[]] = Event()
        """Before all agents begin anew: at the first step, and when the trainer resets."""
        self.on_pre_step: Event[[int]] = Event()
        """Before agents observe, with `step_count`."""
        self.on_post_step: Event[[]] = Event()
        """After agents act. Advance the physics here."""
        self.parameters, self.stats, self.timers = Parameters(), Stats(), Timers()
        self._start(whole("Academy", "seed", seed, 0), training=False)
        self._num_areas, self._running, self._driven = 1, True, False
        self._link: Link | None = None
        if port is not None:
            self._connect(whole("Academy", "port", port, 1))

    @classmethod
    def instance(cls) -> "Academy":
        """The default, made on first use. `--mlagents-port N` on the command line is its port."""
        if Academy._default is None:
            parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            parser.add_argument("--mlagents-port", type=int)
            Academy._default = cls(port=parser.parse_known_args()[0].mlagents_port)
            atexit.register(Academy._default.close)
        return Academy._default

    @property
    def seed(self) -> int:
        """Of `rng`, and of the models' sampling."""
        return self._seed

    @property
    def connected(self) -> bool:
        """To a trainer, in this process or another."""
        return self._stepper.policies.training

    @property
    def running(self) -> bool:
        """False once it is closed or its trainer is done: time for the main loop to end."""
        return self._running

    @property
    def step_count(self) -> int:
        """Since the last reset."""
        return self._stepper.step_count

    @property
    def total_step_count(self) -> int:
        return self._stepper.total_step_count

    @property
    def reset_count(self) -> int:
        return self._stepper.reset_count

    def add(self, agent: A) -> A:
        """Enable an agent, or a batch of them, in this Academy."""
        if not hasattr(agent, "_member"):
            raise AgentError(
                f"{agent!r} is not a complete Agent or AgentBatch. Add an instance, whose "
                "__init__ calls super().__init__(behavior)."
            )
        agent._member.enable(self)
        return agent

    def add_side_channel(self, channel: SideChannel) -> None:
        self._stepper.add_channel(channel)

    def areas(self, default: int = 1, *, separation: float = 10.0) -> list[tuple[float, ...]]:
        """An (x, y, z) offset for each copy of the training area, filling a cube as Unity does.

        There are `default` of them, unless the trainer asks for several with `--num-areas`.
        """
        n = self._num_areas if self._num_areas > 1 else whole("areas", "default", default, 1)
        limits.check_count("The game", "areas", n)
        side = next(side for side in count(1) if side**3 >= n)
        cells = [(i % side, i // side % side, i // side**2) for i in range(n)]
        return [tuple(separation * place for place in cell) for cell in cells]

    def step(self) -> None:
        """Agents observe, their policies decide, and they act."""
        self._check_in_charge()
        report, command = self._stepper.observe(), None
        if report and self._link:
            with self.timers("trainer"):
                command = self._link.exchange(report)
            if command is None:
                self._hang_up(say_goodbye=False)
                self._stepper.lose_trainer()
                return
        self._stepper.act(command)

    def run(self, *, rate: float | None = None, steps: int | None = None) -> None:
        """Step while `running`, or `steps` times.

        With a `rate`, take that many steps a second, times the trainer's time scale.
        """
        if rate is not None and not rate > 0:
            raise AgentError(f"The rate must be above 0, or None for full speed, not {rate}.")
        due = time.monotonic()
        for _ in count() if steps is None else range(steps):
            if not self._running:
                return
            self.step()
            if rate:
                now = time.monotonic()
                due = max(due + 1 / (rate * self._stepper.time_scale), now - _MOST_LAG_S)
                time.sleep(max(due - now, 0))

    def reset(self) -> None:
        """Begin all episodes anew. While there is a trainer, only it may do that."""
        if self.connected:
            raise AgentError("The trainer decides when to reset. End the agents' episodes instead.")
        self._stepper.reset()

    def close(self) -> None:
        """Finish the recordings, tell the trainer, and disable all agents. It can be repeated."""
        if Academy._default is self:
            Academy._default = None
        try:
            self._stepper.close()
        finally:
            self._hang_up(say_goodbye=True)
            self._stepper.policies.training = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):  # a goodbye would make a crash look like an orderly end
            self._hang_up(say_goodbye=False)
        self.close()

    def _start(self, seed: int, *, training: bool) -> None:
        self._seed, self.rng = seed, np.random.default_rng(seed)
        self._stepper = Stepper(self, Policies(seed, training))

    def _join_trainer(self, seed: int, num_areas: int, messages: bytes) -> None:
        """As in Unity the seed also reaches the global generators, which many games use."""
        self._start(seed, training=True)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        self._num_areas = num_areas
        self._stepper.deliver(messages)

    def _connect(self, port: int) -> None:
        from tiltyard.game.link import Link  # gRPC loads only if it is needed

        self._link = link = Link.connect(port)
        if link:
            self._join_trainer(link.seed, link.num_areas, link.first_messages)
        else:
            log.warning("No trainer is listening on port %d. Playing on without one.", port)

    def _hang_up(self, *, say_goodbye: bool) -> None:
        link, self._link, self._running = self._link, None, False
        if link:
            link.close(say_goodbye=say_goodbye)

    def _check_in_charge(self) -> None:
        self._stepper.check_idle()
        if self._driven:
            raise AgentError(
                "The trainer steps this game, so its `make` should only set it up. Advance the "
                "world in academy.on_post_step, and keep your own loop under "
                "`if __name__ == '__main__':`."
            )
