"""The phases of a step.

A step has two halves, with the trainer's answer between them. An Academy that calls a trainer
runs both; a trainer in the same process runs the second and then the next first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING
from uuid import UUID

from tiltyard.core.errors import AgentError
from tiltyard.core.steps import Command, Report
from tiltyard.game.member import Member
from tiltyard.game.policies import Policies, wire_name
from tiltyard.game.population import Population
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.unused import Unused
from tiltyard.wire import channels
from tiltyard.wire.framing import frames

if TYPE_CHECKING:
    from tiltyard.game.academy import Academy


class Stepper:
    def __init__(self, academy: "Academy", policies: Policies) -> None:
        self._academy, self.policies = academy, policies
        self.step_count = self.total_step_count = self.reset_count = 0
        self.time_scale = 1.0
        self.started = self.closed = False
        self.recorders: list[DemoRecorder] = []
        self.without_heuristic: set[str] = set()  # behaviors that have been warned about
        self.population, self.unused = Population(), Unused(academy.parameters)
        self._members: dict[Member, str] = {}  # in the order of enabling, with its key at that time
        self._next_id, self._group_ids = 0, count(1)
        self._switchboard = channels.Switchboard()
        self._unclaimed: list[tuple[UUID, bytes]] = []  # of the last answer: their channel may come
        self._busy = False
        self._current: Member | None = None

    def new_ids(self, how_many: int) -> int:
        """The first of them."""
        self._check_open()
        self._next_id += how_many
        return self._next_id - how_many

    @property
    def members(self) -> list[Member]:
        return list(self._members)

    def new_group_id(self) -> int:
        return next(self._group_ids)

    def join(self, member: Member) -> None:
        self._members[member] = key = wire_name(member.behavior)
        self.population.add(key, member.spec, member.size)

    def leave(self, member: Member) -> None:
        self.population.remove(self._members.pop(member), member.spec, member.size)

    def observe(self) -> Report | None:
        """The first half. Returns what there is to tell the trainer."""
        academy = self._academy
        with self._half("observe"):
            if not self.started:
                self._reset()
            academy.on_pre_step._fire(self.step_count)
            for member in self._members.copy():
                member.begin_step(self.step_count)
            self.step_count += 1
            self.total_step_count += 1
            for member in self._each():
                if member.wants_decision:
                    member.ask()
            self.policies.decide_locally()
            report = self.policies.report()
            if report or not self.policies.training:  # without a trainer they are dropped
                messages = academy.stats._take() + self._switchboard.outgoing()
                if report:
                    report.messages = messages
            return report

    def act(self, command: Command | None) -> None:
        """The second half. A reset takes its place, so nothing of the old episodes carries over."""
        if self.closed:  # by the game, during the first half
            return
        with self._half("act"):
            if command:
                self.deliver(command.messages)
                if command.reset:
                    self._reset()
                    return
            self.policies.answer(command.actions if command else {})
            for member in self._each():
                member.act()
            self._academy.on_post_step._fire()
            self.unused.check_parameters(self.total_step_count)

    def reset(self) -> None:
        with self._half("reset"):
            self._reset()

    def deliver(self, messages: bytes) -> None:
        self._unclaimed = []
        for channel, payload in frames(messages):
            if channel == channels.PARAMETERS:
                name, sampler = channels.read_parameter(payload)
                self._academy.parameters._put(name, sampler)
                self.unused.expect_parameter(name)
            elif channel == channels.ENGINE:
                self.time_scale = channels.read_time_scale(payload) or self.time_scale
            elif not self._switchboard.deliver(channel, payload):
                self._unclaimed.append((channel, payload))

    def add_channel(self, channel: channels.SideChannel) -> None:
        self._switchboard.add(channel)
        self._unclaimed = [m for m in self._unclaimed if not self._switchboard.deliver(*m)]

    def lose_trainer(self) -> None:
        self.policies.training, self.time_scale = False, 1.0
        self.policies.reset()
        for member in self._each():
            member.bind()

    def close(self) -> None:
        self.closed = True
        self.unused.check_parameters(self.total_step_count, closing=True)
        for recorder in self.recorders:
            recorder.close()
        for member in self._members:
            member.enabled = False
        self._members.clear()

    def _reset(self) -> None:
        for member in self._each():
            member.abandon()
            if self.started:  # what was requested before the first step still stands
                member.wants_decision = member.wants_action = False
        self.policies.reset()
        self.step_count, self.reset_count = 0, self.reset_count + 1
        # Agents that a handler adds begin with the rest, and so only once.
        self.started = False
        self._academy.on_reset._fire()
        self.started = True
        for member in self._each():
            member.restart()

    def _each(self) -> Iterator[Member]:
        """Those enabled now, and still so when their turn comes."""
        for member in self._members.copy():
            if member.enabled:
                self._current = member
                yield member
        self._current = None

    def check_idle(self) -> None:
        self._check_open()
        if self._busy:
            who = self._current.label if self._current else "An event handler"
            raise AgentError(
                f"{who} steps or resets the Academy from inside a step. Do that only from the "
                "game's main loop; for another decision, call request_decision()."
            )

    def _check_open(self) -> None:
        if self.closed:
            raise AgentError("This Academy is closed. Make a new one.")

    @contextmanager
    def _half(self, name: str) -> Iterator[None]:
        self.check_idle()
        self._busy = True
        try:
            with self._academy.timers(name):
                yield
        except BaseException:
            self.policies.drop_questions()  # so that a game that catches this can go on
            raise
        finally:
            self._busy, self._current = False, None
