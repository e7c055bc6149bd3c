"""The brain API of 2017 and 2018, for builds that speak API-2 or API-4, built on Tiltyard."""

from unityagents.brain import BrainInfo, BrainParameters
from unityagents.curriculum import Curriculum
from unityagents.environment import UnityEnvironment
from unityagents.exception import (
    UnityActionException,
    UnityEnvironmentException,
    UnityException,
    UnityTimeOutException,
)

__all__ = [
    "BrainInfo",
    "BrainParameters",
    "Curriculum",
    "UnityActionException",
    "UnityEnvironment",
    "UnityEnvironmentException",
    "UnityException",
    "UnityTimeOutException",
]
