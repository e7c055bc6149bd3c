"""The same classes as those of `mlagents_envs`."""

from mlagents_envs.exception import (
    UnityActionException,
    UnityEnvironmentException,
    UnityException,
    UnityTimeOutException,
)

__all__ = [
    "UnityActionException",
    "UnityEnvironmentException",
    "UnityException",
    "UnityTimeOutException",
]
