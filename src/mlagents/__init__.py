"""The names of the ML-Agents trainer that scripts and statistics plug-ins import."""

from mlagents_envs._missing import explain_missing_modules

explain_missing_modules(__name__)
