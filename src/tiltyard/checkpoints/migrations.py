"""The tensors of a checkpoint of an earlier format, as the present format has them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

_CRITIC_HEAD = "networks.critic.twins.0.head.weight"  # only `auto` has it
_BRANCH, _CONTINUOUS = "networks.actor.head.branches.", "networks.actor.head.continuous.mean.bias"
_FIRST_CONVOLUTION = ".convolutions.0.bias"
_NORMED_STACK = re.compile(r"(?!signals\.|.*\.encoder\.)(.*\.(stack|before_lstm))\.layers\.0\.bias")
_SQUARED_GRADIENTS = ("adam.nu.", "cloning.nu.")
_HIGH_SQUARE = 1e4
_MANY_SUCCESSES = 1e6


def migrated(tensors: Tensors, format_version: int) -> Tensors:
    if format_version < 3 and _CRITIC_HEAD in tensors:
        tensors = _auto_to_format_3(tensors)
    if format_version < 4 and _CRITIC_HEAD in tensors:
        tensors = _auto_to_format_4(tensors)
    if format_version < 5 and _CRITIC_HEAD in tensors:
        tensors = _auto_to_format_5(tensors)
    return tensors


def _auto_to_format_3(tensors: Tensors) -> Tensors:
    """Discrete actions gain a predictor and novelty. Without continuous ones, one critic is enough.

    The new layers are zero, so that they learn before they disturb the critic. Novelty has already
    faded, so that the agent goes on as it was.
    """
    biases = [name for name in tensors if name.startswith(_BRANCH) and name.endswith(".bias")]
    choices = sum(len(tensors[name]) for name in biases)
    if not choices:
        return tensors
    width, continuous = len(tensors[_CRITIC_HEAD]), _CONTINUOUS in tensors
    layers = {
        "predictor.gate": (choices, width),
        "predictor.layer": (width + choices, width + 2),
        "novelty": (width, 1 + choices),
    }
    result = {name: each for name, each in tensors.items() if continuous or ".twins.1." not in name}
    for tree in ("networks", "adam.mu", "adam.nu"):
        for layer, (inputs, outputs) in layers.items():
            result[f"{tree}.critic.{layer}.weight"] = np.zeros((inputs, outputs), np.float32)
            result[f"{tree}.critic.{layer}.bias"] = np.zeros(outputs, np.float32)
    result["target.successes"] = np.full((), _MANY_SUCCESSES, np.float32)
    return result


def _auto_to_format_4(tensors: Tensors) -> Tensors:
    """The actor's image encoders gain keypoints. Their weights are zero, so the policy stays.

    Adam's mean of their squared gradients starts high, so that they begin to learn slowly.
    Without continuous actions, the critic gains a policy, which plays from the next update on.
    """
    result = dict(tensors)
    if _CONTINUOUS not in tensors:
        result["target.greedy.updates"] = np.zeros((), np.float32)
        for name in filter(lambda name: name.startswith(_BRANCH), tensors):
            result[name.replace("networks.actor.", "target.greedy.")] = tensors[name]
    for name, bias in tensors.items():
        if name.endswith(_FIRST_CONVOLUTION) and not name.startswith("signals."):
            encoder = name.removesuffix(_FIRST_CONVOLUTION)
            width, layer = len(tensors[f"{encoder}.dense.bias"]), f"{encoder}.keypoints.layer"
            value = _HIGH_SQUARE if name.startswith(_SQUARED_GRADIENTS) else 0.0
            result[f"{layer}.weight"] = np.full((2 * len(bias), width), value, np.float32)
            result[f"{layer}.bias"] = np.full(width, value, np.float32)
    return result


def _auto_to_format_5(tensors: Tensors) -> Tensors:
    """No network squares its activations. Discrete self-play gains an outcome layer of zeros."""
    result = dict(tensors)
    for found in filter(None, map(_NORMED_STACK.fullmatch, tensors)):
        result[f"{found[1]}.square"] = np.zeros((), np.float32)
    if "target.score_unit" in tensors:
        choices, width = tensors["networks.critic.predictor.gate.weight"].shape
        for tree in ("networks", "adam.mu", "adam.nu"):
            result[f"{tree}.critic.outcome.weight"] = np.zeros((width, 2 * choices), np.float32)
            result[f"{tree}.critic.outcome.bias"] = np.zeros(2 * choices, np.float32)
    return result
