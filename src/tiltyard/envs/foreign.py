"""What environments of other libraries have in common."""

import logging
from typing import Any

log = logging.getLogger(__name__)


class ForeignGame:
    """It has no side channels."""

    _envs: list[Any]
    _warned = False

    @property
    def shown(self) -> Any:
        """The first copy."""
        return self._envs[0]

    def deliver(self, messages: bytes) -> None:
        if not self._warned:
            self._warned = True
            log.warning("This environment takes no environment_parameters or side channels.")
