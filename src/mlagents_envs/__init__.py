"""The low-level API of ML-Agents 1.1.0 and of earlier releases, built on Tiltyard."""

from mlagents_envs._missing import explain_missing_modules

explain_missing_modules(__name__)

__version__ = "1.1.0"  # of the interface
__release_tag__ = "release_22"
