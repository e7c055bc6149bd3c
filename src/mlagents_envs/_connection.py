"""What the `UnityEnvironment` classes of `mlagents_envs` and `unityagents` have in common."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager

from mlagents_envs.exception import UnityEnvironmentException
from tiltyard.envs.unity.session import Session


class Connected:
    """An environment that owns the connection to one game, and closes it when Python exits."""

    _session: Session | None

    def close(self) -> None:
        """Stop the game. It is an error to close an environment twice."""
        self._open_session()
        self._close()

    @contextmanager
    def _handshake(self, session: Session) -> Iterator[None]:
        """Adopt a new session, and close it again if the block fails."""
        self._session = session
        atexit.register(self._close)
        try:
            yield
        except BaseException:
            self._close()
            raise

    def _open_session(self) -> Session:
        if self._session is None:
            raise UnityEnvironmentException("This environment has been closed.")
        return self._session

    def _close(self) -> None:
        session, self._session = self._session, None
        atexit.unregister(self._close)
        if session:
            session.close()
