"""The records of one behavior's agents. `base_env` exports these."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mlagents_envs._specs import BehaviorSpec

Array = NDArray[Any]
Row = TypeVar("Row")


class DecisionStep(NamedTuple):
    obs: list[Array]
    reward: float
    agent_id: int
    action_mask: list[Array] | None
    group_id: int = 0
    group_reward: float = 0.0


class TerminalStep(NamedTuple):
    obs: list[Array]
    reward: float
    interrupted: bool
    agent_id: int
    group_id: int = 0
    group_reward: float = 0.0

    @property
    def max_step(self) -> bool:
        return self.interrupted


class StepResult(NamedTuple):
    obs: list[Array]
    reward: float
    done: bool
    max_step: bool
    agent_id: int
    action_mask: list[Array] | None


class _Batch:
    def __init__(
        self, obs: list[Array], reward: Array, agent_id: Array, group_id: Any, group_reward: Any
    ) -> None:
        self.obs, self.reward, self.agent_id = obs, reward, agent_id
        self.group_id: Any = np.zeros(len(agent_id), np.int32) if group_id is None else group_id
        self.group_reward = (
            np.zeros(len(agent_id), np.float32) if group_reward is None else group_reward
        )

    @cached_property
    def agent_id_to_index(self) -> dict[int, int]:
        return {agent: row for row, agent in enumerate(self.agent_id)}

    def _row(self, kind: Any, agent_id: int) -> Any:
        def of(column: Any, name: str) -> Any:
            if name in ("obs", "action_mask"):
                return None if column is None else [part[row] for part in column]
            return column[row]

        if (row := self.agent_id_to_index.get(agent_id)) is None:
            raise KeyError(f"Agent {agent_id} is not in this {type(self).__name__}.")
        return kind(*(of(getattr(self, name), name) for name in kind._fields))


class _ByAgent(_Batch, Mapping[int, Row]):
    def __len__(self) -> int:
        return len(self.agent_id)

    def __iter__(self) -> Iterator[int]:
        return iter(self.agent_id)


class DecisionSteps(_ByAgent[DecisionStep]):
    """The agents that ask for an action. In a mask, which is by branch, True is unavailable."""

    def __init__(
        self,
        obs: list[Array],
        reward: Array,
        agent_id: Array,
        action_mask: list[Array] | None,
        group_id: Any = None,
        group_reward: Any = None,
    ) -> None:
        super().__init__(obs, reward, agent_id, group_id, group_reward)
        self.action_mask = action_mask

    def __getitem__(self, agent_id: int) -> DecisionStep:
        step: DecisionStep = self._row(DecisionStep, agent_id)
        return step

    @staticmethod
    def empty(spec: BehaviorSpec) -> "DecisionSteps":
        return DecisionSteps(_no_obs(spec), np.zeros(0, np.float32), np.zeros(0, np.int32), None)


class TerminalSteps(_ByAgent[TerminalStep]):
    """The agents whose episode has ended. In 0.16 `interrupted` was called `max_step`."""

    def __init__(
        self,
        obs: list[Array],
        reward: Array,
        interrupted: Any = None,
        agent_id: Any = None,
        group_id: Any = None,
        group_reward: Any = None,
        *,
        max_step: Any = None,
    ) -> None:
        super().__init__(obs, reward, agent_id, group_id, group_reward)
        self.interrupted = self.max_step = max_step if interrupted is None else interrupted

    def __getitem__(self, agent_id: int) -> TerminalStep:
        step: TerminalStep = self._row(TerminalStep, agent_id)
        return step

    @staticmethod
    def empty(spec: BehaviorSpec) -> "TerminalSteps":
        return TerminalSteps(
            _no_obs(spec), np.zeros(0, np.float32), np.zeros(0, bool), np.zeros(0, np.int32)
        )


class BatchedStepResult(_Batch):
    """Of 0.14 and 0.15: the agents that are done and those that ask for an action, together."""

    def __init__(
        self,
        obs: list[Array],
        reward: Array,
        done: Array,
        max_step: Array,
        agent_id: Array,
        action_mask: list[Array] | None,
    ) -> None:
        super().__init__(obs, reward, agent_id, None, None)
        self.done, self.max_step, self.action_mask = done, max_step, action_mask

    def n_agents(self) -> int:
        return len(self.agent_id)

    def contains_agent(self, agent_id: int) -> bool:
        return agent_id in self.agent_id_to_index

    def get_agent_step_result(self, agent_id: int) -> StepResult:
        if not self.contains_agent(agent_id):
            raise IndexError(f"Agent {agent_id} is not in this BatchedStepResult.")
        step: StepResult = self._row(StepResult, agent_id)
        return step

    @staticmethod
    def empty(spec: BehaviorSpec) -> "BatchedStepResult":
        return join(DecisionSteps.empty(spec), TerminalSteps.empty(spec))


def join(asking: DecisionSteps, ended: TerminalSteps) -> BatchedStepResult:
    """Those that are done come first."""
    masks, n = asking.action_mask, len(ended)
    return BatchedStepResult(
        [np.concatenate(pair) for pair in zip(ended.obs, asking.obs, strict=True)],
        np.concatenate([ended.reward, asking.reward]),
        np.arange(n + len(asking)) < n,
        np.pad(ended.interrupted, (0, len(asking))),
        np.concatenate([ended.agent_id, asking.agent_id]),
        masks and [np.pad(mask, [(n, 0), (0, 0)]) for mask in masks],
    )


def split(result: BatchedStepResult) -> tuple[DecisionSteps, TerminalSteps]:
    def columns(rows: Array) -> Any:
        obs = [np.asarray(column)[rows] for column in result.obs]
        return obs, np.asarray(result.reward)[rows], np.asarray(result.agent_id)[rows]

    done = np.asarray(result.done, bool)
    masks = result.action_mask and [np.asarray(mask)[~done] for mask in result.action_mask]
    obs, reward, agents = columns(done)
    ended = TerminalSteps(obs, reward, np.asarray(result.max_step, bool)[done], agents)
    obs, reward, agents = columns(~done)
    return DecisionSteps(obs, reward, agents, masks), ended


def _no_obs(spec: BehaviorSpec) -> list[Array]:
    return [np.zeros((0, *sensor.shape), np.float32) for sensor in spec.observation_specs]
