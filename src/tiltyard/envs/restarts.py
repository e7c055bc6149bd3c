"""How often a failing player or worker may be started again."""

import logging
import time

from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import GameError

log = logging.getLogger(__name__)


class RestartBudget:
    """Counts one game's restarts against the limits in the settings."""

    def __init__(self, settings: EnvSettings) -> None:
        self._settings = settings
        self._times: list[float] = []

    def restart_or_raise(self, problem: str, details: str = "") -> None:
        """Log that the game is restarted, or raise `GameError` if a limit forbids that."""
        if limit := self.spend(time.monotonic()):
            raise GameError(f"{problem} It is not restarted, as {limit}.{details}")
        log.warning("%s Restarting it.%s", problem, details)

    def spend(self, now: float) -> str | None:
        """Count one restart, or name the limit that forbids it."""
        lifetime = self._settings.max_lifetime_restarts
        rate = self._settings.restarts_rate_limit_n
        period = self._settings.restarts_rate_limit_period_s
        if 0 <= lifetime <= len(self._times):
            return f"--max-lifetime-restarts is {lifetime}"
        if 0 <= rate <= sum(now - then < period for then in self._times):
            return f"--restarts-rate-limit-n is {rate} in {period} s"
        self._times.append(now)
        return None
