"""The low-level API of ML-Agents 1.1.0 and of earlier releases, built on Tiltyard."""

__version__ = "1.1.0"  # of the interface
__release_tag__ = "release_22"
