"""The steps of ML-Agents' API. `base_env` exports them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mlagents_envs._specs import BehaviorSpec
from tiltyard.core.steps import join_observations

Array = NDArray[Any]
Row = TypeVar("Row", bound=NamedTuple)


class DecisionStep(NamedTuple):
    """One agent's row of `DecisionSteps`."""

    obs: list[Array]
    reward: float
    agent_id: int
    action_mask: list[Array] | None
    group_id: int = 0
    group_reward: float = 0.0


class TerminalStep(NamedTuple):
    """One agent's row of `TerminalSteps`."""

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
    """One agent's row of `BatchedStepResult`."""

    obs: list[Array]
    reward: float
    done: bool
    max_step: bool
    agent_id: int
    action_mask: list[Array] | None


class _Batch:
    """Columns with one row for each agent."""

    agent_id: Array

    @cached_property
    def agent_id_to_index(self) -> dict[int, int]:
        return {agent: row for row, agent in enumerate(self.agent_id)}

    def _row(self, kind: type[Row], agent_id: int) -> Row:
        """Return one agent's values of the columns that the named tuple `kind` has."""
        row = self.agent_id_to_index.get(agent_id)
        if row is None:
            raise KeyError(f"Agent {agent_id} is not in this {type(self).__name__}.")
        values = []
        for name in kind._fields:
            column = getattr(self, name)
            if name in ("obs", "action_mask"):  # lists of arrays
                values.append(None if column is None else [part[row] for part in column])
            else:
                values.append(column[row])
        return kind._make(values)


class _ByAgent(_Batch, Mapping[int, Row]):
    """A batch that is also a mapping from an agent's id to its row."""

    _ROW: type[Row]
    group_id: Any
    group_reward: Any

    def __post_init__(self) -> None:
        if self.group_id is None:
            self.group_id = np.zeros(len(self), np.int32)
        if self.group_reward is None:
            self.group_reward = np.zeros(len(self), np.float32)

    def __len__(self) -> int:
        return len(self.agent_id)

    def __iter__(self) -> Iterator[int]:
        return iter(self.agent_id)

    def __getitem__(self, agent_id: int) -> Row:
        return self._row(self._ROW, agent_id)


@dataclass(eq=False)
class DecisionSteps(_ByAgent[DecisionStep]):
    """The agents that ask for an action. Each branch has a mask, in which True is unavailable."""

    _ROW = DecisionStep

    obs: list[Array]
    reward: Array
    agent_id: Array
    action_mask: list[Array] | None
    group_id: Any = None
    group_reward: Any = None

    @staticmethod
    def empty(spec: BehaviorSpec) -> "DecisionSteps":
        obs = [np.zeros((0, *sensor.shape), np.float32) for sensor in spec.observation_specs]
        return DecisionSteps(obs, np.zeros(0, np.float32), np.zeros(0, np.int32), None)


@dataclass(eq=False)
class TerminalSteps(_ByAgent[TerminalStep]):
    """The agents whose episode has ended. In 0.16 `interrupted` was called `max_step`."""

    _ROW = TerminalStep

    obs: list[Array]
    reward: Array
    interrupted: Any = None
    agent_id: Any = None
    group_id: Any = None
    group_reward: Any = None
    max_step: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interrupted is None:
            self.interrupted = self.max_step
        self.max_step = self.interrupted

    @staticmethod
    def empty(spec: BehaviorSpec) -> "TerminalSteps":
        none = DecisionSteps.empty(spec)
        return TerminalSteps(none.obs, none.reward, np.zeros(0, bool), none.agent_id)


@dataclass(eq=False)
class BatchedStepResult(_Batch):
    """In 0.14 and 0.15: the agents that are done and those that ask for an action, together."""

    obs: list[Array]
    reward: Array
    done: Array
    max_step: Array
    agent_id: Array
    action_mask: list[Array] | None

    def n_agents(self) -> int:
        return len(self.agent_id)

    def contains_agent(self, agent_id: int) -> bool:
        return agent_id in self.agent_id_to_index

    def get_agent_step_result(self, agent_id: int) -> StepResult:
        if not self.contains_agent(agent_id):
            raise IndexError(f"Agent {agent_id} is not in this BatchedStepResult.")
        return self._row(StepResult, agent_id)

    @staticmethod
    def empty(spec: BehaviorSpec) -> "BatchedStepResult":
        return join(DecisionSteps.empty(spec), TerminalSteps.empty(spec))


def join(decisions: DecisionSteps, terminals: TerminalSteps) -> BatchedStepResult:
    """Return both as one batch. The agents that are done come first."""
    masks = decisions.action_mask
    n = len(terminals)
    return BatchedStepResult(
        obs=list(join_observations([terminals.obs, decisions.obs])),
        reward=np.concatenate([terminals.reward, decisions.reward]),
        done=np.arange(n + len(decisions)) < n,
        max_step=np.pad(terminals.interrupted, (0, len(decisions))),
        agent_id=np.concatenate([terminals.agent_id, decisions.agent_id]),
        action_mask=masks and [np.pad(mask, [(n, 0), (0, 0)]) for mask in masks],
    )


def split(result: BatchedStepResult) -> tuple[DecisionSteps, TerminalSteps]:
    """The opposite of `join`."""

    def columns(rows: Array) -> dict[str, Any]:
        return {
            "obs": [np.asarray(column)[rows] for column in result.obs],
            "reward": np.asarray(result.reward)[rows],
            "agent_id": np.asarray(result.agent_id)[rows],
        }

    done = np.asarray(result.done, bool).ravel()
    masks = result.action_mask and [np.asarray(mask)[~done] for mask in result.action_mask]
    return (
        DecisionSteps(**columns(~done), action_mask=masks),
        TerminalSteps(**columns(done), interrupted=np.asarray(result.max_step, bool)[done]),
    )
