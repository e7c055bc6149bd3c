"""What environments of other libraries have in common."""

import logging

log = logging.getLogger(__name__)


class ForeignGame:
    """It has no side channels."""

    _warned = False

    def deliver(self, messages: bytes) -> None:
        if not self._warned:
            self._warned = True
            log.warning("This environment takes no environment_parameters or side channels.")
