"""Scripts import these exceptions from here. The connection itself is Tiltyard's."""

from mlagents_envs.exception import UnityTimeOutException, UnityWorkerInUseException

__all__ = ["UnityTimeOutException", "UnityWorkerInUseException"]
