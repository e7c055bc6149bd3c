"""The interface of an environment, with the names of every release since 0.14."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlagents_envs import _steps
from mlagents_envs._specs import (
    ActionSpec,
    ActionTuple,
    ActionType,
    AgentGroupSpec,
    BehaviorMapping,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)
from mlagents_envs._steps import (
    BatchedStepResult,
    DecisionStep,
    DecisionSteps,
    StepResult,
    TerminalStep,
    TerminalSteps,
)
from tiltyard.core.steps import Actions

AgentId = GroupId = int
BehaviorName = AgentGroup = str

__all__ = [
    "ActionSpec",
    "ActionTuple",
    "ActionType",
    "AgentGroup",
    "AgentGroupSpec",
    "AgentId",
    "BaseEnv",
    "BatchedStepResult",
    "BehaviorMapping",
    "BehaviorName",
    "BehaviorSpec",
    "DecisionStep",
    "DecisionSteps",
    "DimensionProperty",
    "GroupId",
    "ObservationSpec",
    "ObservationType",
    "StepResult",
    "TerminalStep",
    "TerminalSteps",
]


class BaseEnv(ABC):
    """An environment. A subclass defines the methods of one release, and inherits the others."""

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def set_actions(self, behavior_name: str, action: Any) -> None:
        """Set the actions of the next step, with a row for each agent that asks for a decision."""

    @abstractmethod
    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: Any) -> None: ...

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        if self._defines("get_behavior_names"):
            return {name: self.get_behavior_spec(name) for name in self.get_behavior_names()}
        if self._defines("get_agent_groups"):
            return {name: self.get_agent_group_spec(name) for name in self.get_agent_groups()}
        raise NotImplementedError(f"{type(self).__name__} needs the property `behavior_specs`.")

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        """Return the agents that ask for a decision, and those whose episode has ended."""
        if not self._defines("get_step_result"):
            raise NotImplementedError(f"{type(self).__name__} needs the method `get_steps`.")
        return _steps.split(self.get_step_result(behavior_name))

    # 0.16 and 0.17

    def get_behavior_names(self) -> list[str]:
        return list(self.behavior_specs)

    def get_behavior_spec(self, behavior_name: str) -> BehaviorSpec:
        return self.behavior_specs[behavior_name]

    # 0.14 and 0.15

    def get_agent_groups(self) -> list[str]:
        return list(self.behavior_specs)

    def get_agent_group_spec(self, agent_group: str) -> BehaviorSpec:
        return self.behavior_specs[agent_group]

    def get_step_result(self, agent_group: str) -> BatchedStepResult:
        return _steps.join(*self.get_steps(agent_group))

    def _set_trainer_actions(self, name: str, spec: BehaviorSpec, chosen: Actions | None) -> None:
        """Call `set_actions` for Tiltyard's trainer, in the form that the subclass expects."""
        actions = spec.action_spec.empty_action(0)
        if chosen:
            actions = ActionTuple(chosen.continuous.copy(), chosen.discrete.copy())
        rows = actions.discrete if actions.discrete.shape[1] else actions.continuous
        if not self._defines("get_steps"):  # in 0.14 and 0.15, agents that are done have rows too
            done = np.asarray(self.get_step_result(name).done, bool).ravel()
            padded = np.zeros((len(done), rows.shape[1]), rows.dtype)
            padded[~done] = rows
            rows = padded
        if len(rows):
            self.set_actions(name, rows if isinstance(spec, AgentGroupSpec) else actions)

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(BaseEnv, method)
