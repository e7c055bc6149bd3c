"""What the environments of other libraries have in common."""

import logging
from typing import Any

log = logging.getLogger(__name__)


class ForeignGame:
    """The base of a `LocalGame` that wraps another library's environments."""

    envs: list[Any]
    _warned = False

    def deliver(self, messages: bytes) -> None:
        """Drop the messages, because such environments have no side channels."""
        if not self._warned:
            self._warned = True
            log.warning("This environment takes no environment_parameters or side channels.")

    def close(self) -> None:
        for env in self.envs:
            env.close()
