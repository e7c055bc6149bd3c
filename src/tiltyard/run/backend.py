"""Setting JAX up for a run."""

import logging
import re
from typing import Any

import jax
import platformdirs

from tiltyard.core.errors import ConfigError

log = logging.getLogger(__name__)


def prepare(device: str | None) -> Any:
    """Returns the device to learn on. `device` has PyTorch's spelling, as in ML-Agents."""
    # Acting needs its result at once, so handing the call to another thread only adds delay.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("tiltyard", appauthor=False) / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if device is None:
        return jax.devices()[0]
    if not (match := re.fullmatch(r"(cpu|cuda|mps|xpu)(?::([0-9]+))?", device.lower())):
        raise ConfigError(f"Unknown device '{device}'. Use cpu, cuda or cuda:N.")
    try:
        return jax.devices(match[1])[int(match[2] or 0)]
    except (RuntimeError, IndexError):
        log.warning("JAX has no device '%s' on this machine. Learning on the CPU.", device)
        return jax.devices("cpu")[0]
