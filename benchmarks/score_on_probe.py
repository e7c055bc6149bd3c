"""Print the mean return of an ONNX model on one of the probe player's tasks.

    python benchmarks/score_on_probe.py PROBE_PLAYER_PY TASK MODEL

It plays one whole episode for each of 200 agents with sampled actions, as Unity does by default.
Only the probe's own physics and onnxruntime take part, so any trainer's model is judged alike.
"""

import runpy
import sys
from unittest import mock

import numpy as np
import onnxruntime

AGENTS = 200


def score(probe: str, task_name: str, model: str) -> float:
    # The tasks need only NumPy. The message classes are for the player's other half.
    package = "mlagents_envs.communicator_objects"
    unused = ["grpc", "mlagents_envs", package, f"{package}.unity_message_pb2"]
    unused += [f"{package}.unity_to_external_pb2_grpc"]
    with mock.patch.dict(sys.modules, dict.fromkeys(unused, mock.Mock())):
        task = runpy.run_path(probe)["TASKS"][task_name](AGENTS, np.random.default_rng(0))
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(model)
    output = "discrete_actions" if task.branches else "continuous_actions"
    task.reset(np.arange(AGENTS))
    returns, playing = np.zeros(AGENTS), np.ones(AGENTS, bool)
    for age in range(1, task.limit + 1):
        feed = {"obs_0": task.observe().astype(np.float32)}
        if task.branches:
            feed["action_masks"] = (~task.forbidden()).astype(np.float32)
        reward, ended = task.step(session.run([output], feed)[0], np.full(AGENTS, age))
        returns += reward * playing
        playing &= ~ended
        task.reset(np.flatnonzero(ended))
    return float(returns.mean())


if __name__ == "__main__":
    print(score(*sys.argv[1:]))
