"""Setting JAX up for a run, and choosing where each behavior learns and acts."""

import logging
import os
import re
from typing import Any

import jax

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.learner import Devices
from tiltyard.training import compilation_cache

log = logging.getLogger(__name__)

# Multiplications, below which the CPU is done before a GPU has started its kernels.
_FOR_A_MINIBATCH, _FOR_ONE_AGENT = 2**23, 2**21
_TWIN_CRITICS = 4  # times the work of PPO, with their targets
_BY_IMAGE_VALUE = {"simple": 100, "nature_cnn": 400, "resnet": 1400, "match3": 5000}


def prepare(device: str | None) -> Any:
    """Returns the device that was asked for, if any. It has PyTorch's spelling, as in ML-Agents."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a game draws on that GPU too
    # Acting needs its result at once, so handing the call to another thread only adds delay.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    compilation_cache.enable()
    if jax.default_backend() != "cpu" and jax.config.values["jax_default_matmul_precision"] is None:
        jax.config.update("jax_default_matmul_precision", "highest")  # as the CPU and ONNX round
    if device is None:
        return None
    match = re.fullmatch(r"(cpu|cuda|mps|xpu)(?::([0-9]+))?", device.lower())
    if not match:
        raise ConfigError(f"Unknown device '{device}'. Use cpu, cuda or cuda:N.")
    try:
        return jax.devices(match[1])[int(match[2] or 0)]
    except (RuntimeError, IndexError):
        log.warning(
            "JAX has no device '%s' on this machine. Learning on the CPU. An NVIDIA GPU needs "
            "Linux or WSL2, and the extra `cuda`: pip install 'jax[cuda12]'",
            device,
        )
        return jax.devices("cpu")[0]


def place(name: str, spec: BehaviorSpec, settings: BehaviorSettings, asked: Any) -> Devices:
    """Choose devices by the size of the work. Timing it would keep a seed from repeating a run."""
    cpu, best = jax.devices("cpu")[0], jax.devices()[0]
    cost = _multiplications(spec, settings)
    work = cost * defaults.batch_size(spec, settings)
    if settings.traits.replay_buffer and spec.actions.continuous:
        work *= _TWIN_CRITICS
    learning = asked or (best if work >= _FOR_A_MINIBATCH else cpu)
    acting = learning if cost >= _FOR_ONE_AGENT else cpu
    reason = ""
    if not asked and learning is not best:
        reason = " Its updates are too small to gain from the GPU; --device cuda insists."
    log.info("'%s' learns on %s.%s", name, _named(learning), reason)
    return Devices(learning, acting)


def _multiplications(spec: BehaviorSpec, settings: BehaviorSettings) -> int:
    """Roughly how many multiplications one agent's decision takes."""
    network = settings.network_settings
    units = network.hidden_units
    by_rank = {1: units, 2: 64 * units, 3: _BY_IMAGE_VALUE.get(network.vis_encode_type, units)}
    encoding = sum(sensor.size * by_rank[len(sensor.shape)] for sensor in spec.observations)
    return encoding + units * (units * max(network.num_layers - 1, 0) + 2 * network.memory_size)


def _named(device: Any) -> str:
    return "the CPU" if device.platform == "cpu" else f"the GPU ({device.device_kind})"
