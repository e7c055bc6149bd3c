"""`jax.jit` for a function that runs a network. It cannot be called from another compiled one."""

from functools import partial

import jax

_OPTIONS: dict[str, int | str] = {"xla_cpu_prefer_vector_width": 512}  # where the processor has it
if jax.__version_info__ < (0, 11):  # it gives convolutions to a library that is far slower at them
    _OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"

compiled = partial(jax.jit, compiler_options=_OPTIONS)
