"""Reads a `.pt` checkpoint of ML-Agents, giving its tensors the names and layouts of ours.

The optimisers are left out: they name their tensors only by position.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import CheckpointError, DamagedError, require

Tensors = dict[str, NDArray[Any]]

_OWNERS = {  # a module, and a prefix within it
    "Policy/value_heads.": "networks.critic.value_heads.",
    "Policy/": "networks.actor.",
    "Optimizer:critic/": "networks.critic.",
    "Optimizer:q_network/q1_network.": "networks.critic.q1.",
    "Optimizer:q_network/q2_network.": "networks.critic.q2.",
    "Optimizer:value_network/": "networks.critic.value.",
    "Optimizer:target_network/": "target.",
    "Module:Curiosity/": "signals.curiosity.model.networks.",
    "Module:GAIL/": "signals.gail.model.networks.",
    "Module:RND-pred/_encoder.": "signals.rnd.model.networks.",
    "Module:RND-target/_encoder.": "signals.rnd.model.target.",
}
_GROUP_CRITIC = [
    (r"critic\.network_body\.obs_encoder\.self_ent_encoder\.seq_layers\.0", "critic.seeing"),
    (r"critic\.network_body\.obs_action_encoder\.self_ent_encoder\.seq_layers\.0", "critic.acting"),
    (r"critic\.network_body\.self_attn", "critic.attention"),
    (r"critic\.network_body\._current_max_agents", "critic.most_members"),
    (r"critic\.network_body", "critic"),
    (r"critic\.value_heads\.value_heads", "critic.outputs"),
]
_RENAMES: list[tuple[str, Any]] = [
    (r"\.network_body\.", ".body."),
    (r"(gail\.model\.networks)\.encoder\.", r"\1.body."),
    (r"\._state_encoder\.", ".features."),
    (r"\.(observation_encoder\.)?processors\.", ".encoder.images."),
    (r"\.observation_encoder\.x_self_encoder\.seq_layers\.0", ".encoder.entities.own"),
    (r"\.observation_encoder\.rsa", ".encoder.entities.attention"),
    (r"\.images\.(\d+)\.self_ent_encoder\.seq_layers\.0", r".entities.embeddings.\1"),
    (r"\.fc_(\w+)", lambda m: "." + {"q": "query", "k": "key", "v": "value"}.get(m[1], m[1])),
    (r"\.conv_layers\.(\d)", lambda m: f".convolutions.{int(m[1]) // 2}"),
    (r"\.dense\.0", ".dense"),
    (
        r"\.sequential\.(\d+)\.layers\.(\d)",
        lambda m: f".stages.{int(m[1]) // 4}.blocks.{int(m[1]) % 2}.{int(m[2]) // 2}",
    ),
    (r"\.sequential\.(\d+)", lambda m: f".stages.{int(m[1]) // 4}.entry"),
    (r"\.layers\.\d+\.hypernet\.5", ".hyper.weights"),
    (r"\.layers\.\d+\.hypernet\.(\d)", lambda m: f".hyper.stack.layers.{int(m[1]) // 2}"),
    (r"\.(_body_endoder|linear_encoder)\.hyper\.", ".hyper."),
    (
        r"\.(_body_endoder|linear_encoder)\.(seq_)?layers\.(\d+)",
        lambda m: f".stack.layers.{int(m[3]) // 2}",
    ),
    (r"\.lstm\.lstm\.weight_ih_l0", ".lstm.from_input"),
    (r"\.lstm\.lstm\.weight_hh_l0", ".lstm.from_output"),
    (r"\.lstm\.lstm\.bias_ih_l0", ".lstm.bias"),
    (r"\.action_model\._continuous_distribution\.mu", ".head.continuous.mean"),
    (r"\.action_model\._continuous_distribution\.log_sigma", ".head.continuous.log_std"),
    (r"\.action_model\._discrete_distribution", ".head"),
    (r"\.value_heads\.value_heads", ".heads"),
    (r"\.inverse_model_action_encoding\.0\.seq_layers\.0", ".inverse.0"),
    (r"\.forward_model_next_state_prediction\.0\.seq_layers\.0", ".forward.0"),
    (r"\.forward_model_next_state_prediction\.1", ".forward.1"),
    (r"\._estimator\.0", ".output"),
    (r"\._z_mu_layer", ".bottleneck.mean"),
    (r"\._z_sigma", ".bottleneck.std"),
    (r"\._beta", ".bottleneck.beta"),
    (r"^networks\.actor\.body\.encoder\.images\.(\d+)\.normalizer", r"normalizers.\1"),
    (r"^(signals\.\w+)\.model\.networks\..*\.images\.(\d+)\.normalizer", r"\1.normalizers.\2"),
    (r"\.normalization_steps$", ".steps"),
    (r"\.running_mean$", ".mean"),
    (r"\.running_variance$", ".squares"),
]
# Constants of the exported model, and copies of the actor's normalisers.
_NOT_WEIGHTS = re.compile(r"^networks\.actor\.\w+$|\.normalizer\.")


def read(path: Path) -> tuple[int, Tensors]:
    """The step, and the tensors."""
    require("torch", "torch", f"Reading {path}")
    import torch

    if torch.__version__ < "2.6":  # which compares as a version
        raise CheckpointError(
            f"A crafted .pt file can run code in PyTorch {torch.__version__}. Upgrade it."
        )
    try:
        modules = torch.load(path, map_location="cpu", weights_only=True)
        theirs = {
            f"{module}/{name}": tensor.detach().numpy()
            for module, state in modules.items()
            for name, tensor in state.items()
            if isinstance(tensor, torch.Tensor)
        }
        step = int(theirs["global_step/_GlobalSteps__global_step"].item())
        tensors = _converted(theirs)
        if not any(name.startswith("networks.actor.head.") for name in tensors):
            raise KeyError("Policy")
    except Exception as error:  # PyTorch's have no common base
        raise DamagedError(
            f"{path} is damaged, or is not a checkpoint of ML-Agents, or holds more than weights."
        ) from error
    return step, tensors


def _converted(theirs: Mapping[str, NDArray[Any]]) -> Tensors:
    grouped = any(".self_attn." in name for name in theirs)
    shared = any(name.startswith("Policy/value_heads.") for name in theirs)
    tensors: Tensors = {}
    for old, tensor in theirs.items():
        owner = next((owner for owner in _OWNERS if old.startswith(owner)), None)
        if owner is None or (shared and old.startswith("Optimizer:critic/")):
            continue
        name = _OWNERS[owner] + old.removeprefix(owner)
        if old.endswith(".bias") and f"{old.removesuffix('bias')}hypernet.0.bias" in theirs:
            name = re.sub(r"\.layers\.\d+\.bias$", ".hyper.bias", name)
        for pattern, replacement in _GROUP_CRITIC * grouped + _RENAMES:
            name = re.sub(pattern, replacement, name)
        if name.endswith(".lstm.bias"):
            tensor = tensor + theirs[old.replace("bias_ih", "bias_hh")]
        elif name.endswith((".log_std", ".std")):
            tensor = tensor.ravel()
        elif name.endswith((".beta", ".most_members")):
            tensor = tensor.reshape(())
        if not (_NOT_WEIGHTS.search(name) or "bias_hh" in name or not tensor.size):
            tensors[name] = tensor.T if tensor.ndim == 2 else tensor
    _join_inverse_heads(tensors)
    return _embeddings_counted(tensors)


def _join_inverse_heads(tensors: Tensors) -> None:
    models = "signals.curiosity.model.networks"
    for part in ("weight", "bias"):
        names = (f"{models}.{kind}_action_prediction.{part}" for kind in ("continuous", "discrete"))
        if heads := [tensors.pop(name) for name in names if name in tensors]:
            tensors[f"{models}.inverse.1.{part}"] = np.concatenate(heads, axis=-1)


def _embeddings_counted(tensors: Tensors) -> Tensors:
    """Theirs are numbered by sensor, and ours from 0."""
    number = re.compile(r"(?<=\.embeddings\.)\d+")
    sensors = sorted({int(match[0]) for name in tensors if (match := number.search(name))})
    return {
        number.sub(lambda m: str(sensors.index(int(m[0]))), name): t for name, t in tensors.items()
    }
