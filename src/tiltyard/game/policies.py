"""Who decides for each agent: the trainer, a model or the agent's own heuristic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tiltyard.core.errors import AgentError, GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Report, Steps
from tiltyard.game.behavior import Behavior

if TYPE_CHECKING:
    from tiltyard.game.models.runner import ModelRunner

Receiver = Callable[[Actions], None]


class Record(NamedTuple):
    """One row of `Steps`."""

    agent: int
    obs: Sequence[Any]
    reward: float
    action_mask: Sequence[bool]
    interrupted: bool
    group: int
    group_reward: float


def as_steps(spec: BehaviorSpec, records: Sequence[Record]) -> Steps:
    agent, obs, reward, action_mask, interrupted, group, group_reward = zip(*records, strict=True)
    columns = zip(spec.observations, zip(*obs, strict=True), strict=True)
    return Steps(
        np.array(agent, np.int32),
        tuple(np.array(column, sensor.dtype) for sensor, column in columns),
        np.array(reward, np.float32),
        np.array(action_mask, bool) if action_mask[0] else np.empty((len(agent), 0), bool),
        np.array(interrupted, bool),
        np.array(group, np.int32),
        np.array(group_reward, np.float32),
    )


class Desk:
    """Where records wait for one decider, which then answers them all at once."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self.spec = spec
        self.asking: list[tuple[Record, Receiver]] = []
        self.ended: list[Record] = []
        self.asking_batches: list[tuple[Steps, Receiver]] = []
        self.ended_batches: list[Steps] = []

    def decisions(self) -> Steps | None:
        return self._join([r for r, _ in self.asking], [s for s, _ in self.asking_batches])

    def take_terminals(self) -> Steps | None:
        steps = self._join(self.ended, self.ended_batches)
        self.ended, self.ended_batches = [], []
        return steps

    def answer(self, actions: Actions | None) -> None:
        """Hand out the rows in the order of `decisions`. No actions at all means zeros."""
        if not (self.asking or self.asking_batches):
            return
        sizes = [len(steps.agent) for steps, _ in self.asking_batches]
        start, spec = len(self.asking), self.spec.actions
        total = start + sum(sizes)
        if actions is None:
            actions = Actions(
                np.zeros((total, spec.continuous)), np.zeros((total, len(spec.branches)), int)
            )
        if len(actions.continuous) < total:
            raise GameError(
                f"The trainer sent {len(actions.continuous)} actions for {total} agents."
            )
        # Copies in Python's own number types, which physics libraries expect.
        continuous, discrete = actions[0].astype(np.float64), actions[1].astype(np.int64)
        for (_, receive), row in zip(self.asking, map(Actions, continuous, discrete), strict=False):
            receive(row)
        for (_, receive), size in zip(self.asking_batches, sizes, strict=True):
            rows = slice(start, start := start + size)
            receive(Actions(continuous[rows], discrete[rows]))
        self.drop_questions()

    def drop_questions(self) -> None:
        self.asking, self.asking_batches = [], []

    def _join(self, records: Sequence[Record], batches: Sequence[Steps]) -> Steps | None:
        parts = [as_steps(self.spec, records), *batches] if records else batches
        return Steps.join(parts) if parts else None


class Policies:
    """The desks of one Academy."""

    def __init__(self, seed: int, training: bool) -> None:
        self.training = training
        self.heuristics: list[Callable[[], None]] = []  # to call in this step
        self.specs: dict[str, BehaviorSpec] = {}  # of the behaviors that the trainer has heard of
        self._seeds = count(seed)
        self._first: dict[str, tuple[str, BehaviorSpec]] = {}  # by name: its first agent
        self.trainer_desks: dict[str, Desk] = {}
        self._models: dict[object, tuple[Desk, ModelRunner]] = {}

    def desk(self, label: str, behavior: Behavior, spec: BehaviorSpec) -> Desk | None:
        """Where this agent's records go. None is its heuristic."""
        first, expected = self._first.setdefault(behavior.name, (label, spec))
        if spec != expected:
            raise AgentError(
                f"{label} has {spec}, but {first} has {expected}. "
                "Make them alike, or give their behaviors different names."
            )
        if behavior.policy == "default" and self.training:
            return self.trainer_desks.setdefault(wire_name(behavior), Desk(spec))
        if behavior.policy == "heuristic" or behavior.model is None:
            return None
        path = Path(behavior.model)
        identity = path.resolve(), behavior.deterministic, spec
        if identity not in self._models:
            from tiltyard.game.models.runner import (
                ModelRunner,  # onnxruntime loads only if it is needed
            )

            runner = ModelRunner(path, label, spec, behavior.deterministic, next(self._seeds))
            self._models[identity] = Desk(spec), runner
        return self._models[identity][0]

    def decide_locally(self) -> None:
        for desk, runner in self._models.values():
            if ended := desk.take_terminals():
                runner.forget(ended.agent)
            if steps := desk.decisions():
                desk.answer(runner.decide(steps))
        heuristics, self.heuristics = self.heuristics, []
        for decide in heuristics:
            decide()

    def report(self) -> Report | None:
        """What there is to tell the trainer, if anything."""
        report = Report(self.specs)
        for key, desk in self.trainer_desks.items():
            if ended := desk.take_terminals():
                report.terminals[key] = ended
            if steps := desk.decisions():
                report.decisions[key] = steps
            if ended or steps:
                self.specs[key] = desk.spec
        return report if report.decisions or report.terminals else None

    def answer(self, actions: Mapping[str, Actions]) -> None:
        for key, desk in self.trainer_desks.items():
            desk.answer(actions.get(key))

    def drop_questions(self) -> None:
        self.heuristics = []
        for desk in self._desks():
            desk.drop_questions()

    def reset(self) -> None:
        self.drop_questions()
        for desk in self._desks():
            desk.take_terminals()
        for _, runner in self._models.values():
            runner.forget()

    def _desks(self) -> Iterator[Desk]:
        yield from self.trainer_desks.values()
        yield from (desk for desk, _ in self._models.values())


def wire_name(behavior: Behavior) -> str:
    return f"{behavior.name}?team={behavior.team}"
