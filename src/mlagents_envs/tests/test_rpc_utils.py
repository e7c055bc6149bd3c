"""Turns the steps of a Python environment into the records of a demonstration."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlagents_envs import communicator_objects
from mlagents_envs.base_env import BatchedStepResult


def proto_from_batched_step_result_and_action(
    batched_step_result: BatchedStepResult, actions: ArrayLike
) -> list[Any]:
    """One `AgentInfoActionPairProto` for each row that has an action, as in ML-Agents 0.15."""
    result, pairs = batched_step_result, []
    for row, action in enumerate(np.asarray(actions, np.float32)[: result.n_agents()]):
        pair = communicator_objects._CLASSES.AgentInfoActionPairProto()
        info = pair.agent_info
        info.id = int(np.ravel(result.agent_id)[row])
        info.reward = float(np.ravel(result.reward)[row])
        info.done = bool(np.ravel(result.done)[row])
        info.max_step_reached = bool(np.ravel(result.max_step)[row])
        for mask in result.action_mask or ():
            info.action_mask.extend(np.asarray(mask[row], bool).ravel().tolist())
        for column in result.obs:
            observation = info.observations.add(shape=np.shape(column[row]))
            observation.float_data.data.extend(np.ravel(column[row]).tolist())
        pair.action_info.vector_actions_deprecated.extend(action.ravel().tolist())
        pairs.append(pair)
    return pairs
