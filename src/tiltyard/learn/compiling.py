"""`jax.jit` for a function that runs a network. It cannot be called from another compiled one."""

from functools import partial

import jax

# JAX 0.10 gives convolutions to a library that takes three times as long as the usual one.
_ON_0_10 = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}

compiled = partial(jax.jit, compiler_options=_ON_0_10 if jax.__version_info__ < (0, 11) else None)
