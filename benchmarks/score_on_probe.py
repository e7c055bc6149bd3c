"""Print the mean return of an ONNX model on one of the probe player's tasks.

    python benchmarks/score_on_probe.py PROBE_PLAYER_PY TASK MODEL

It plays one whole episode for each of 200 agents with sampled actions, as Unity does by default.
Only the probe's own physics and onnxruntime take part, so any trainer's model is judged alike.
"""

import io
import runpy
import sys
from unittest import mock

import numpy as np
import onnxruntime
from PIL import Image

AGENTS = 200


def as_floats(observed) -> np.ndarray:
    if isinstance(observed, list):  # of PNG files
        observed = np.array([Image.open(io.BytesIO(png)) for png in observed])
        observed = observed.transpose(0, 3, 1, 2) / 255
    return observed.astype(np.float32)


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
    inputs = {given.name: given.shape for given in session.get_inputs()}
    feed = {}
    if remembers := "recurrent_in" in inputs:
        feed["recurrent_in"] = np.zeros((AGENTS, *inputs["recurrent_in"][1:]), np.float32)
    for age in range(1, task.limit + 1):
        feed["obs_0"] = as_floats(task.observe())
        if task.branches:
            forbidden = task.forbidden()
            allowed = np.ones((AGENTS, sum(task.branches))) if forbidden is None else ~forbidden
            feed["action_masks"] = allowed.astype(np.float32)
        actions, *memory = session.run([output, *["recurrent_out"] * remembers], feed)
        feed |= {"recurrent_in": memory[0]} if remembers else {}
        reward, ended = task.step(actions, np.full(AGENTS, age))
        returns += reward * playing
        playing &= ~ended
        task.reset(np.flatnonzero(ended))
    return float(returns.mean())


if __name__ == "__main__":
    print(score(*sys.argv[1:]))
