"""Trains a user's own subclass of `mlagents_envs.base_env.BaseEnv`, of any release."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Report, Steps
from tiltyard.core.user_code import blaming
from tiltyard.envs.foreign.base import ForeignGame


class BaseEnvGame(ForeignGame):
    """Steps the environment, and converts its specs and its steps to Tiltyard's."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.envs = [env]
        self._specs: dict[str, BehaviorSpec] = {}
        self._env_specs: dict[str, Any] = {}  # the same, as the environment gave them

    def reset(self) -> Report:
        with blaming():
            self._env.reset()
            return self._report()

    def step(self, actions: Mapping[str, Actions]) -> Report:
        with blaming():
            for name, env_spec in self._env_specs.items():
                self._env._set_trainer_actions(name, env_spec, actions.get(name))
            self._env.step()
            return self._report()

    def _report(self) -> Report:
        report = Report(self._specs)
        for name, env_spec in self._env.behavior_specs.items():
            if name not in self._specs:
                self._env_specs[name] = env_spec
                self._specs[name] = _spec(env_spec)
            decisions, terminals = self._env.get_steps(name)
            if len(decisions.agent_id):
                report.decisions[name] = self._steps(name, decisions)
            if len(terminals.agent_id):
                report.terminals[name] = self._steps(name, terminals)
        return report

    def _steps(self, name: str, given: Any) -> Steps:
        """Copy the arrays, because an environment may reuse them. Spare axes of 1 are dropped."""
        sensors = self._env_specs[name].observation_specs
        n = len(given.agent_id)
        obs = [np.array(column, np.float32) for column in given.obs]
        shapes = [column.shape for column in obs]
        wanted = [(n, *sensor.shape) for sensor in sensors]
        if list(map(_squeezed, shapes)) != list(map(_squeezed, wanted)):
            raise GameError(f"The observations of '{name}' have the shapes {shapes}, not {wanted}.")
        obs = [column.reshape(shape) for column, shape in zip(obs, wanted, strict=True)]
        unmasked = np.zeros((n, self._specs[name].actions.choices), bool)
        masks = getattr(given, "action_mask", None) or [unmasked]
        masks = [np.reshape(mask, (n, np.shape(mask)[-1])) for mask in masks]
        return Steps(
            agent=np.array(given.agent_id).reshape(n),
            obs=tuple(
                column.transpose(0, 3, 1, 2) if sensor.channels_last else column
                for column, sensor in zip(obs, sensors, strict=True)
            ),
            reward=np.array(given.reward, np.float32).reshape(n),
            action_mask=np.hstack(masks) == 0,
            interrupted=np.array(getattr(given, "interrupted", np.zeros(n)), bool).reshape(n),
            group=np.array(given.group_id, np.int32).reshape(n),
            group_reward=np.array(given.group_reward, np.float32).reshape(n),
        )


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _spec(env_spec: Any) -> BehaviorSpec:
    sensors = []
    for sensor in env_spec.observation_specs:
        shape = tuple(map(int, sensor.shape))
        shape = (shape[2], *shape[:2]) if sensor.channels_last else shape
        sensors.append(ObservationSpec(shape, sensor.name, bool(sensor.observation_type.value)))
    continuous, branches = env_spec.action_spec
    return BehaviorSpec(tuple(sensors), ActionSpec(int(continuous), tuple(map(int, branches))))
