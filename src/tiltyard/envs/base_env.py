"""A user's own subclass of `mlagents_envs.base_env.BaseEnv`, of any generation, as a game."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlagents_envs.base_env import ActionTuple, AgentGroupSpec
from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Report, Steps
from tiltyard.core.user_code import blaming
from tiltyard.envs.foreign import ForeignGame


class BaseEnvGame(ForeignGame):
    def __init__(self, env: Any) -> None:
        self._env = env
        self._specs: dict[str, BehaviorSpec] = {}
        self._theirs: dict[str, Any] = {}

    def reset(self) -> Report:
        with blaming():
            self._env.reset()
            return self._report()

    def step(self, actions: Mapping[str, Actions]) -> Report:
        with blaming():
            for name, theirs in self._theirs.items():
                none = theirs.action_spec.empty_action(0)
                chosen = ActionTuple(*map(np.array, actions[name])) if name in actions else none
                self._env._give_actions(name, chosen, plain=isinstance(theirs, AgentGroupSpec))
            self._env.step()
            return self._report()

    def close(self) -> None:
        self._env.close()

    def _report(self) -> Report:
        report = Report(self._specs)
        for name, theirs in self._env.behavior_specs.items():
            if name not in self._specs:
                self._theirs[name], self._specs[name] = theirs, _spec(theirs)
            for steps, into in zip(
                self._env.get_steps(name), (report.decisions, report.terminals), strict=True
            ):
                if len(steps.agent_id):
                    into[name] = self._steps(name, steps)
        return report

    def _steps(self, name: str, given: Any) -> Steps:
        """Copies, because an environment may reuse its arrays."""
        sensors, n = self._theirs[name].observation_specs, len(given.agent_id)
        obs = [np.array(column, np.float32) for column in given.obs]
        if (shapes := [c.shape for c in obs]) != (wanted := [(n, *s.shape) for s in sensors]):
            raise GameError(f"The observations of '{name}' have the shapes {shapes}, not {wanted}.")
        masks = getattr(given, "action_mask", None)
        return Steps(
            agent=np.array(given.agent_id),
            obs=tuple(
                c.transpose(0, 3, 1, 2) if s.channels_last else c
                for c, s in zip(obs, sensors, strict=True)
            ),
            reward=np.array(given.reward, np.float32).reshape(n),
            action_mask=np.hstack(masks) == 0
            if masks
            else np.ones((n, self._specs[name].actions.choices), bool),
            interrupted=np.array(getattr(given, "interrupted", np.zeros(n)), bool),
            group=np.array(given.group_id, np.int32),
            group_reward=np.array(given.group_reward, np.float32),
        )


def _spec(theirs: Any) -> BehaviorSpec:
    sensors = []
    for sensor in theirs.observation_specs:
        shape = tuple(map(int, sensor.shape))
        shape = (shape[2], *shape[:2]) if sensor.channels_last else shape
        sensors.append(ObservationSpec(shape, sensor.name, bool(sensor.observation_type.value)))
    continuous, branches = theirs.action_spec
    return BehaviorSpec(tuple(sensors), ActionSpec(int(continuous), tuple(map(int, branches))))
