"""What would stop or poison learning, caught where it can still be traced to its source."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tiltyard.core.errors import ConfigError, TiltyardError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Steps
from tiltyard.learn.optimization import Stats
from tiltyard.learn.policy import Decision, Policy
from tiltyard.learn.update import SKIPPED

log = logging.getLogger(__name__)

_MOST_SKIPS = 10
_AGAINST_OVERFLOW = "Lower learning_rate, set `normalize: true`, or keep rewards nearer to [-1, 1]"


def check_behavior(behavior: str, spec: BehaviorSpec) -> None:
    if not any(sensor.size for sensor in spec.observations):
        raise ConfigError(
            f"'{behavior}' observes nothing. Give it a vector observation, or add a sensor."
        )
    if not spec.actions.columns:
        raise ConfigError(f"'{behavior}' has no actions. Add some in Behavior Parameters.")


@contextmanager
def blaming(behavior: str) -> Iterator[None]:
    """Networks and buffers say why they cannot be built, but do not know whose they are."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"'{behavior}' cannot start: {error}.") from error


class Skips:
    """Reports the updates of one behavior that were not finite."""

    def __init__(self, behavior: str) -> None:
        self._behavior, self._total, self._in_a_row = behavior, 0, 0

    def count(self, stats: Stats) -> None:
        if SKIPPED not in stats:
            self._in_a_row = 0
            return
        self._total, self._in_a_row = self._total + 1, self._in_a_row + 1
        if self._in_a_row >= _MOST_SKIPS:
            raise TiltyardError(
                f"Learning of '{self._behavior}' has diverged: {_MOST_SKIPS} updates in a row were "
                f"not finite, and were skipped. {_AGAINST_OVERFLOW}; then go on with --resume."
            )
        if worth_saying(self._total):
            log.warning(
                "An update of '%s' was not finite, and is skipped (%d so far). %s.",
                *(self._behavior, self._total, _AGAINST_OVERFLOW),
            )


def act_around_faults(
    behavior: str, policy: Policy, steps: Steps, memory: Floats, failed: Decision
) -> Decision:
    """Agents whose `failed` decision is not finite act as if they saw zeros.

    Their log-probabilities are NaN, which marks them for the screen.
    """
    sound = np.asarray(np.isfinite(failed.choices.log_prob).all(1))
    obs = tuple(np.where(sound, column.T, 0).T for column in steps.obs)
    decision = policy.act(steps._replace(obs=obs), memory * sound[:, None])
    if not np.isfinite(decision.choices.log_prob).all():
        raise TiltyardError(
            f"The policy of '{behavior}' overflows whatever it observes. {_AGAINST_OVERFLOW}."
        )
    log_prob = np.where(sound[:, None], decision.choices.log_prob, np.float32("nan"))
    return decision._replace(choices=decision.choices._replace(log_prob=log_prob))


def worth_saying(times: int) -> bool:
    """The first few times, and then ever more rarely."""
    return times <= 3 or times.bit_count() == 1
