"""The Gym wrapper, under its earlier name."""

from mlagents_envs.envs.unity_gym_env import (
    ActionFlattener,
    GymStepResult,
    UnityGymException,
    UnityToGymWrapper,
)

__all__ = ["ActionFlattener", "GymStepResult", "UnityGymException", "UnityToGymWrapper"]
