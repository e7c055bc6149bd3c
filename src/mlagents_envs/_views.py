"""Tiltyard's specs and steps in this package's classes."""

from typing import Any

import numpy as np

from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DecisionSteps,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)
from tiltyard.core import specs
from tiltyard.core.steps import Report, Steps
from tiltyard.wire.messages import Message


def behavior_spec(name: str, ours: specs.BehaviorSpec, request: Message) -> BehaviorSpec:
    """Images keep the order that the game declares, which scripts of its time expect."""
    entries = request.unity_output.rl_output.agent_infos
    sensors = [
        ObservationSpec(
            tuple(given.shape),
            tuple(map(DimensionProperty, given.dimension_properties or [0] * len(given.shape))),
            ObservationType(int(sensor.goal)),
            given.name,
        )
        for given, sensor in zip(
            next(entry for entry in entries if entry.key == name).value.value[0].observations,
            ours.observations,
            strict=True,
        )
    ]
    return BehaviorSpec(sensors, ActionSpec(ours.actions.continuous, ours.actions.branches))


def steps(name: str, spec: BehaviorSpec, report: Report) -> tuple[DecisionSteps, TerminalSteps]:
    asking, ended = report.decisions.get(name), report.terminals.get(name)
    decisions, terminals = DecisionSteps.empty(spec), TerminalSteps.empty(spec)
    decisions.group_id, terminals.group_id = [], []  # from a game they are always a list
    if asking:
        masks = [
            ~asking.action_mask[:, start:end] for start, end in report.specs[name].actions.spans
        ]
        decisions = DecisionSteps(**_columns(name, spec, asking), action_mask=masks or None)
    if ended:
        terminals = TerminalSteps(**_columns(name, spec, ended), interrupted=ended.interrupted)
    return decisions, terminals


def _columns(name: str, spec: BehaviorSpec, steps: Steps) -> dict[str, Any]:
    """Copies that a script may write to."""
    obs = []
    for sensor, column in zip(spec.observation_specs, steps.obs, strict=True):
        column = column / np.float32(255) if column.dtype == np.uint8 else column.copy()
        turned = column.ndim == 4 and (
            column.shape[1:] != sensor.shape or sensor.dimension_property == (2, 2, 1)
        )
        obs.append(column.transpose(0, 2, 3, 1) if turned else column)
    if not all(np.isfinite(column).all() for column in (*obs, steps.reward + steps.group_reward)):
        raise RuntimeError(f"An observation or a reward of '{name}' is NaN or infinite.")
    return {
        "obs": obs,
        "reward": steps.reward.copy(),
        "agent_id": steps.agent.copy(),
        "group_id": steps.group.tolist(),
        "group_reward": steps.group_reward.copy(),
    }
