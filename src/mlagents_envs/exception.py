"""The exceptions, and which of Tiltyard's errors each stands for."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiltyard.core.errors import GameError, GameTimeoutError, PortInUseError


class UnityException(Exception):
    """The base of all exceptions in this package."""


class UnityEnvironmentException(UnityException):
    """The game cannot be started or has been closed."""


class UnityCommunicationException(UnityException):
    """The game sent a message on a channel that only sends."""


class UnityCommunicatorStoppedException(UnityException):
    """The game has quit."""


class UnityObservationException(UnityException):
    """An observation does not fit its spec."""


class UnityActionException(UnityException):
    """An action does not fit its spec, or its behavior is unknown."""


class UnityTimeOutException(UnityException):
    """The game did not answer in time."""


class UnitySideChannelException(UnityException):
    """A side channel was given what it cannot send."""


class UnityPolicyException(UnityException):
    """For trainers to raise."""


class UnityWorkerInUseException(UnityException):
    """Another program listens on the game's port."""

    def __init__(self, worker_id: int) -> None:
        super().__init__(
            f"The port of worker {worker_id} is in use. Close the environment that has it, or give "
            "this one another worker_id."
        )


@contextmanager
def _translated(worker_id: int) -> Iterator[None]:
    """Raise ML-Agents' exceptions in place of Tiltyard's errors."""
    try:
        yield
    except PortInUseError as error:
        raise UnityWorkerInUseException(worker_id) from error
    except GameTimeoutError as error:
        raise UnityTimeOutException(str(error)) from error
    except GameError as error:
        raise UnityEnvironmentException(str(error)) from error
