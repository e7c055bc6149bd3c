"""`jax.jit` for a function that runs a network. It cannot be called from another compiled one."""

from functools import partial

import jax

_FOR_THE_CPU: dict[str, int | str] = {"xla_cpu_prefer_vector_width": 512}  # where it has that
if jax.__version_info__ < (0, 11):  # it gives convolutions to a library that is far slower at them
    _FOR_THE_CPU["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"

# Timing many kernels keeps the game waiting, and its choice would not repeat with a seed.
_FOR_A_GPU = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_deterministic_ops": True,
}

compiled = partial(jax.jit, compiler_options=_FOR_THE_CPU | _FOR_A_GPU)
