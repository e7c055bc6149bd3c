"""Who decides for an agent: the trainer, a model, or the agent's own heuristic.

Agents send their requests to a policy one by one. The policy then decides for all of them at once.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tiltyard.core.errors import AgentError, GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Report, Steps
from tiltyard.game.behavior import Behavior
from tiltyard.game.sensors.ray_queue import RayQueue
from tiltyard.game.utils import zero_actions

if TYPE_CHECKING:
    from tiltyard.game.base_agent import BaseAgentImpl
    from tiltyard.game.models.runner import ModelRunner


class AgentInfo(NamedTuple):
    """What one agent sends to its policy: one row of `Steps`."""

    agent: int
    obs: Sequence[Any]
    reward: float
    action_mask: Sequence[bool]
    interrupted: bool
    group: int
    group_reward: float


def as_steps(spec: BehaviorSpec, infos: Sequence[AgentInfo]) -> Steps:
    """Turn one or more rows into columns."""
    agent, obs, reward, action_mask, interrupted, group, group_reward = zip(*infos, strict=True)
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


class HeuristicPolicy:
    """Calls the heuristic of each agent, after all agents have observed."""

    def __init__(self) -> None:
        self.requests: list[BaseAgentImpl] = []

    def request(self, impl: "BaseAgentImpl", _info: AgentInfo | Steps) -> None:
        self.requests.append(impl)

    def end_episode(self, _info: AgentInfo | Steps) -> None:
        """A heuristic has no use for the end of an episode."""

    def decide(self) -> None:
        requests, self.requests = self.requests, []
        for impl in requests:
            if impl.enabled:
                impl.actions = impl.by_heuristic()


class BatchedPolicy:
    """Gathers the steps of many agents for the trainer or a model, and hands out the actions.

    An `Agent` sends an `AgentInfo`, and an `AgentBatch` sends `Steps`.
    """

    def __init__(self, spec: BehaviorSpec) -> None:
        self.spec = spec
        self._agent_requests: list[tuple[BaseAgentImpl, AgentInfo]] = []
        self._batch_requests: list[tuple[BaseAgentImpl, Steps]] = []
        self._agent_terminals: list[AgentInfo] = []
        self._batch_terminals: list[Steps] = []

    def request(self, impl: "BaseAgentImpl", info: AgentInfo | Steps) -> None:
        if isinstance(info, AgentInfo):
            self._agent_requests.append((impl, info))
        else:
            self._batch_requests.append((impl, info))

    def end_episode(self, info: AgentInfo | Steps) -> None:
        if isinstance(info, AgentInfo):
            self._agent_terminals.append(info)
        else:
            self._batch_terminals.append(info)

    def decisions(self) -> Steps | None:
        """The steps that wait for actions: those of single agents, and then those of batches."""
        infos = [info for _, info in self._agent_requests]
        return self._join(infos, [steps for _, steps in self._batch_requests])

    @property
    def waiting(self) -> list["BaseAgentImpl"]:
        """The agents and batches that wait for actions."""
        return [impl for impl, _ in [*self._agent_requests, *self._batch_requests]]

    def pop_terminals(self) -> Steps | None:
        steps = self._join(self._agent_terminals, self._batch_terminals)
        self._agent_terminals, self._batch_terminals = [], []
        return steps

    def set_actions(self, actions: Actions | None) -> None:
        """Hand out one row for each row of `decisions()`. None means zeros."""
        start = len(self._agent_requests)
        total = start + sum(impl.size for impl, _ in self._batch_requests)
        if not total:
            return
        actions = actions or zero_actions(self.spec.actions, total)
        if len(actions.continuous) < total:
            raise GameError(
                f"The trainer sent {len(actions.continuous)} actions for {total} agents."
            )
        # Copies in Python's own number types, which physics libraries expect.
        continuous = actions.continuous.astype(np.float64)
        discrete = actions.discrete.astype(np.int64)
        rows = map(Actions, continuous, discrete)
        for (impl, _), row in zip(self._agent_requests, rows, strict=False):
            impl.actions = row
        for impl, _ in self._batch_requests:
            end = start + impl.size
            impl.actions = Actions(continuous[start:end], discrete[start:end])
            start = end
        self.clear_requests()

    def clear_requests(self) -> None:
        self._agent_requests, self._batch_requests = [], []

    def _join(self, infos: Sequence[AgentInfo], batches: Sequence[Steps]) -> Steps | None:
        parts = [as_steps(self.spec, infos), *batches] if infos else batches
        return Steps.join(parts) if parts else None


class Policies:
    """All policies of one Academy. Agents with the same behavior, or the same model, share one."""

    def __init__(self, seed: int, *, training: bool) -> None:
        self.training = training
        self.specs: dict[str, BehaviorSpec] = {}  # of the behaviors that the trainer has heard of
        self.rays = RayQueue()  # of the observations in the requests
        self._model_seeds = count(seed)
        self._first_agents: dict[str, tuple[str, BehaviorSpec]] = {}  # label and spec, by behavior
        self._heuristic = HeuristicPolicy()
        self._remote: dict[str, BatchedPolicy] = {}  # for the trainer, by the behavior's full name
        self._models: dict[object, BatchedPolicy] = {}
        self._runners: dict[BatchedPolicy, ModelRunner] = {}

    def select(
        self, label: str, behavior: Behavior, spec: BehaviorSpec
    ) -> BatchedPolicy | HeuristicPolicy:
        """Returns the policy for an agent, and loads its model if that is new."""
        first, expected = self._first_agents.setdefault(behavior.name, (label, spec))
        if spec != expected:
            raise AgentError(
                f"{label} has {spec}, but {first} has {expected}. "
                "Make them alike, or give their behaviors different names."
            )
        if behavior.policy == "default" and self.training:
            return self._remote.setdefault(behavior.full_name, BatchedPolicy(spec))
        if behavior.policy == "heuristic" or behavior.model is None:
            return self._heuristic
        path = Path(behavior.model)
        key = path.resolve(), behavior.deterministic, spec
        if key not in self._models:
            from tiltyard.game.models.runner import ModelRunner  # onnxruntime is slow to load

            runner = ModelRunner(path, label, spec, behavior.deterministic, next(self._model_seeds))
            self._models[key] = policy = BatchedPolicy(spec)
            self._runners[policy] = runner
        return self._models[key]

    def decide_locally(self) -> None:
        """Run the models, and then the heuristics."""
        self.rays.cast()
        for policy, runner in self._runners.items():
            if terminals := policy.pop_terminals():
                runner.forget(terminals.agent)
            if decisions := policy.decisions():
                policy.set_actions(runner.decide(decisions))
        self._heuristic.decide()

    def report(self) -> Report | None:
        """Returns the steps for the trainer, if there are any."""
        report = Report(self.specs)
        for name, policy in self._remote.items():
            if terminals := policy.pop_terminals():
                report.terminals[name] = terminals
            if decisions := policy.decisions():
                report.decisions[name] = decisions
            if terminals or decisions:
                self.specs[name] = policy.spec
        return report if report.decisions or report.terminals else None

    def set_actions(self, actions: Mapping[str, Actions]) -> None:
        """Hand out the trainer's answer to `report()`."""
        for name, policy in self._remote.items():
            policy.set_actions(actions.get(name))

    def use_heuristics(self, name: str) -> bool:
        """Decide in the trainer's place, for this step. Returns whether all agents can."""
        policy = self._remote.get(name)
        waiting = policy.waiting if policy else []
        if not all(impl.has_heuristic for impl in waiting):
            return False
        self._heuristic.requests += waiting
        self._heuristic.decide()
        if policy:
            policy.clear_requests()
        return True

    def clear_requests(self) -> None:
        self._heuristic.requests = []
        for policy in [*self._remote.values(), *self._runners]:
            policy.clear_requests()

    def reset(self) -> None:
        """Drop all that is left of the current episodes, including the models' memories."""
        self.clear_requests()
        for policy in [*self._remote.values(), *self._runners]:
            policy.pop_terminals()
        for runner in self._runners.values():
            runner.forget()
