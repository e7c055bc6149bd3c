"""Converts Tiltyard's specs and steps to the classes of this package."""

from typing import Any

import numpy as np

from mlagents_envs import base_env
from mlagents_envs.base_env import BehaviorSpec, DecisionSteps, DimensionProperty, TerminalSteps
from tiltyard.core import specs
from tiltyard.core.steps import Report, Steps
from tiltyard.wire.messages import GOAL_SIGNAL, Message


def behavior_spec(spec: specs.BehaviorSpec, record: Message) -> BehaviorSpec:
    """Images keep the order that the record declares, which scripts of its time expect."""
    sensors = [
        base_env.ObservationSpec(
            tuple(given.shape),
            tuple(map(DimensionProperty, given.dimension_properties or [0] * len(given.shape))),
            base_env.ObservationType(given.observation_type == GOAL_SIGNAL),
            given.name,
        )
        for given in record.observations
    ]
    return BehaviorSpec(
        sensors, base_env.ActionSpec(spec.actions.continuous, spec.actions.branches)
    )


def steps(name: str, spec: BehaviorSpec, report: Report) -> tuple[DecisionSteps, TerminalSteps]:
    """Return one behavior's part of a report."""
    decisions, terminals = DecisionSteps.empty(spec), TerminalSteps.empty(spec)
    decisions.group_id, terminals.group_id = [], []  # from a game they are always a list
    if given := report.decisions.get(name):
        spans = report.specs[name].actions.spans
        masks = [~given.action_mask[:, start:end] for start, end in spans]
        decisions = DecisionSteps(**_columns(name, spec, given), action_mask=masks or None)
    if given := report.terminals.get(name):
        terminals = TerminalSteps(**_columns(name, spec, given), interrupted=given.interrupted)
    return decisions, terminals


def observations(spec: BehaviorSpec, steps: Steps) -> list[Any]:
    """Return copies as floats, in the shapes of `spec`."""
    obs = []
    for sensor, column in zip(spec.observation_specs, steps.obs, strict=True):
        column = column / np.float32(255) if column.dtype == np.uint8 else column.copy()
        channels_last = column.ndim == 4 and (
            column.shape[1:] != sensor.shape or sensor.dimension_property == (2, 2, 1)
        )
        obs.append(column.transpose(0, 2, 3, 1) if channels_last else column)
    return obs


def _columns(name: str, spec: BehaviorSpec, steps: Steps) -> dict[str, Any]:
    """Return copies of the columns, because a script may write to them."""
    obs = observations(spec, steps)
    if not all(np.isfinite(column).all() for column in (*obs, steps.reward + steps.group_reward)):
        raise RuntimeError(f"An observation or a reward of '{name}' is NaN or infinite.")
    return {
        "obs": obs,
        "reward": steps.reward.copy(),
        "agent_id": steps.agent.copy(),
        "group_id": steps.group.tolist(),
        "group_reward": steps.group_reward.copy(),
    }
