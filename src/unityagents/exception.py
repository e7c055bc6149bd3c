"""The same classes as those of `mlagents_envs`."""

from mlagents_envs import exception

UnityActionException = exception.UnityActionException
UnityEnvironmentException = exception.UnityEnvironmentException
UnityException = exception.UnityException
UnityTimeOutException = exception.UnityTimeOutException
