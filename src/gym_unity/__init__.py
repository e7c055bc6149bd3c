"""The home of `UnityToGymWrapper` up to ML-Agents 0.28."""

from mlagents_envs._missing import explain_missing_modules

explain_missing_modules(__name__)
