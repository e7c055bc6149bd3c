"""The Academy, which steps a game's agents and connects them to a trainer.

A step has two halves, `_observe` and `_act`, with the trainer's answer between them. `step` runs
both. A trainer in the same process runs the second half and then the first half of the next step.
"""

import argparse
import atexit
import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar
from uuid import UUID

import numpy as np

from tiltyard.core import limits, tags
from tiltyard.core.errors import AgentError
from tiltyard.core.steps import Command, Report
from tiltyard.game.base_agent import BaseAgent
from tiltyard.game.policies import Policies
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.registry import AgentRegistry
from tiltyard.game.reward_terms import TermSender
from tiltyard.game.services import Event, Parameters, StatsRecorder, Timers
from tiltyard.game.usage_warnings import UsageWarnings
from tiltyard.game.utils import check_int
from tiltyard.wire import channels
from tiltyard.wire.framing import frames

if TYPE_CHECKING:
    from tiltyard.game.link import Link

log = logging.getLogger(__name__)

A = TypeVar("A", bound=BaseAgent)
_MAX_LAG_S = 0.25  # `run` catches up on this much delay; after a longer one the game runs late


class Academy:
    """Steps the agents of one game. Add them with `add`, and then call `step` or `run`.

    With a `port`, it tries once to reach a trainer there. The trainer's seed then replaces `seed`.
    """

    _default: ClassVar["Academy | None"] = None

    def __init__(self, *, port: int | None = None, seed: int = 0) -> None:
        self.on_reset: Event[[]] = Event()
        """Fires before all agents begin anew: in the first step, and when the trainer resets."""
        self.on_pre_step: Event[[int]] = Event()
        """Fires before the agents observe, with `step_count` as its argument."""
        self.on_post_step: Event[[]] = Event()
        """Fires after the agents act. Advance your physics here."""
        self.parameters = Parameters()
        self.stats = StatsRecorder()
        self.timers = Timers()
        self._terms = TermSender(self.stats)
        self._step_count = self._total_step_count = self._reset_count = 0
        self._running = True
        self._started = self._closed = self._in_step = False
        self._in_process = False  # whether a trainer in this process steps the Academy
        self._num_areas = 1
        self._time_scale = 1.0
        self._registry = AgentRegistry()
        self._warnings = UsageWarnings(self.parameters)
        self._recorders: list[DemoRecorder] = []
        self._side_channels = channels.ChannelRouter()
        self._undelivered: list[tuple[UUID, bytes]] = []  # their channel may be added later
        self._communicator: Link | None = None
        self._set_seed(check_int("Academy", "seed", seed, 0), training=False)
        if port is not None:
            self._connect(check_int("Academy", "port", port, 1))

    @classmethod
    def instance(cls) -> "Academy":
        """The default Academy, made on first use. `--mlagents-port N` in argv sets its port."""
        if Academy._default is None:
            parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            parser.add_argument("--mlagents-port", type=int)
            Academy._default = cls(port=parser.parse_known_args()[0].mlagents_port)
            atexit.register(Academy._default.close)
        return Academy._default

    @property
    def _is_empty(self) -> bool:
        """Whether it has no agent, and nothing that could add one later."""
        events: list[Event[...]] = [self.on_reset, self.on_pre_step, self.on_post_step]
        return not (self._registry.members or any(event._handlers for event in events))

    @property
    def seed(self) -> int:
        """The seed of `rng`, and of the actions that models sample."""
        return self._seed

    @property
    def connected(self) -> bool:
        """Whether there is a trainer, in this process or in another."""
        return self._policies.training

    @property
    def running(self) -> bool:
        """False once the Academy is closed or its trainer is done. End your main loop then."""
        return self._running

    @property
    def step_count(self) -> int:
        """The steps since the last reset."""
        return self._step_count

    @property
    def total_step_count(self) -> int:
        """The steps since the Academy was made."""
        return self._total_step_count

    @property
    def reset_count(self) -> int:
        """The resets so far, including the one in the first step."""
        return self._reset_count

    def add(self, agent: A) -> A:
        """Enable an `Agent` or an `AgentBatch` in this Academy, and return it."""
        if not hasattr(agent, "_impl"):
            raise AgentError(
                f"{agent!r} is not a complete Agent or AgentBatch. Add an instance, whose "
                "__init__ calls super().__init__(behavior)."
            )
        agent._impl.enable(self)
        return agent

    def add_side_channel(self, channel: channels.SideChannel) -> None:
        """Add a side channel. It gets its messages from the trainer's latest answer at once."""
        self._side_channels.add(channel)
        self._undelivered = [m for m in self._undelivered if not self._side_channels.deliver(*m)]

    def areas(self, default: int = 1, *, separation: float = 10.0) -> list[tuple[float, ...]]:
        """Returns an (x, y, z) offset for each copy of the training area. They fill a cube.

        There are `default` copies, unless the trainer asks for several with `--num-areas`.
        """
        n = self._num_areas if self._num_areas > 1 else check_int("areas", "default", default, 1)
        limits.check_count("The game", "areas", n)
        side = next(side for side in count(1) if side**3 >= n)
        cells = [(i % side, i // side % side, i // side**2) for i in range(n)]
        return [tuple(separation * index for index in cell) for cell in cells]

    def step(self) -> None:
        """Take one step: the agents observe, their policies decide, and the agents act."""
        self._check_idle()
        if self._in_process:
            raise AgentError(
                "The trainer steps this game, so its `make` should only set it up. Advance the "
                "world in academy.on_post_step, and keep your own loop under "
                "`if __name__ == '__main__':`."
            )
        report = self._observe()
        command = None
        if report and self._communicator:
            with self.timers("trainer"):
                command = self._communicator.exchange(report)
            if command is None:
                self._continue_without_trainer()
                return
        self._act(command)

    def run(self, *, rate: float | None = None, steps: int | None = None) -> None:
        """Step while `running` is true, or at most `steps` times.

        With a `rate`, take that many steps a second, multiplied by the trainer's time scale.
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
                due = max(due + 1 / (rate * self._time_scale), now - _MAX_LAG_S)
                time.sleep(max(due - now, 0))

    def reset(self) -> None:
        """Begin all episodes anew. While there is a trainer, only the trainer may do that."""
        if self.connected:
            raise AgentError("The trainer decides when to reset. End the agents' episodes instead.")
        with self._phase("reset"):
            self._reset()

    def close(self) -> None:
        """Finish the recordings, tell the trainer, and disable all agents. You may repeat it."""
        if Academy._default is self:
            Academy._default = None
        self._closed = True
        try:
            self._warnings.check_parameters(self._total_step_count, closing=True)
            for recorder in self._recorders:
                recorder.close()
            for impl in self._registry.members:
                self._registry.remove(impl)
        finally:
            self._disconnect(notify=True)
            self._policies.training = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):  # the trainer must not take a crash for an orderly end
            self._disconnect(notify=False)
        self.close()

    # The phases of a step

    def _observe(self) -> Report | None:
        """The first half of a step. Returns what there is to send to the trainer."""
        with self._phase("observe"):
            if not self._started:
                self._reset()
            self.on_pre_step._fire(self._step_count)
            for impl in self._registry.members:
                impl.begin_step(self._step_count)
            self._step_count += 1
            self._total_step_count += 1
            for impl in self._registry:
                if impl.wants_decision:
                    impl.send_observations()
            self._policies.decide_locally()
            report = self._policies.report()
            if report or not self.connected:  # without a trainer the messages are dropped
                messages = self.stats._pop_frames() + self._side_channels.outgoing()
                if report:
                    report.messages = messages
            return report

    def _act(self, command: Command | None) -> None:
        """The second half of a step. A reset replaces it, so no old action is carried out."""
        if self._closed:  # by the game, during the first half
            return
        with self._phase("act"):
            if command:
                self._deliver(command.messages)
                if command.reset:
                    self._reset()
                    return
            self._policies.set_actions(command.actions if command else {})
            for impl in self._registry:
                impl.act()
            self.on_post_step._fire()
            self._warnings.check_parameters(self._total_step_count)

    def _reset(self) -> None:
        for impl in self._registry:
            impl.drop_episode()
            if self._started:  # what was requested before the first step still stands
                impl.wants_decision = impl.wants_action = False
        self._policies.reset()
        self._step_count = 0
        self._reset_count += 1
        # An agent that a handler adds begins its episode with the others, and so only once.
        self._started = False
        self.on_reset._fire()
        self._started = True
        for impl in self._registry:
            impl.begin_episode()

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        """Times a part of a step, during which the game may not step or reset the Academy."""
        self._check_idle()
        self._in_step = True
        try:
            with self.timers(name):
                yield
        except BaseException:
            self._policies.clear_requests()  # so that a game that catches the error can go on
            raise
        finally:
            self._in_step = False
            self._registry.current = None

    def _check_idle(self) -> None:
        self._check_open()
        if self._in_step:
            who = self._registry.current.label if self._registry.current else "An event handler"
            raise AgentError(
                f"{who} steps or resets the Academy from inside a step. Do that only from the "
                "game's main loop; for another decision, call request_decision()."
            )

    def _check_open(self) -> None:
        if self._closed:
            raise AgentError("This Academy is closed. Make a new one.")

    # The connection to a trainer

    def _connect(self, port: int) -> None:
        from tiltyard.game.link import Link  # gRPC is slow to load

        self._communicator = trainer = Link.connect(port)
        if trainer:
            self._start_training(trainer.seed, trainer.num_areas, trainer.first_messages)
        else:
            log.warning("No trainer is listening on port %d. Playing on without one.", port)

    def _start_training(self, seed: int, num_areas: int, messages: bytes) -> None:
        self._set_seed(seed, training=True)
        # As in Unity, the seed also reaches the global generators, which many games use.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        self._num_areas = num_areas
        self._deliver(messages)

    def _set_seed(self, seed: int, *, training: bool) -> None:
        self._seed = seed
        self.rng = np.random.default_rng(seed)
        self._policies = Policies(seed, training=training)

    def _deliver(self, messages: bytes) -> None:
        """Route the trainer's side-channel messages."""
        self._undelivered = []
        for channel, payload in frames(messages):
            if channel == channels.PARAMETERS:
                name, sampler = channels.read_parameter(payload)
                tag, key = tags.address(name)
                if key and tag == tags.HEURISTIC:
                    self.stats.add(name, self._policies.use_heuristics(key))
                else:
                    self.parameters._put(name, sampler)
                    self._warnings.expect_parameter(name)
            elif channel == channels.ENGINE:
                self._time_scale = channels.read_time_scale(payload) or self._time_scale
            elif not self._side_channels.deliver(channel, payload):
                self._undelivered.append((channel, payload))

    def _continue_without_trainer(self) -> None:
        """Give each agent its model or its heuristic, in case the game steps on."""
        self._disconnect(notify=False)
        self._time_scale = 1.0
        self._policies.training = False
        self._policies.reset()
        for impl in self._registry:
            impl.select_policy()

    def _disconnect(self, *, notify: bool) -> None:
        self._running = False
        communicator, self._communicator = self._communicator, None
        if communicator:
            communicator.close(notify=notify)
