"""A policy or an update that is not finite: going on if possible, and stopping if not."""

import logging

import numpy as np

from tiltyard.core.errors import TiltyardError
from tiltyard.core.steps import Floats, Steps
from tiltyard.learn.non_finite import should_warn
from tiltyard.learn.optimization import Stats
from tiltyard.learn.policy import Decision, Policy
from tiltyard.learn.update import SKIPPED

log = logging.getLogger(__name__)

_MOST_SKIPS = 10
_AGAINST_OVERFLOW = "Lower learning_rate, set `normalize: true`, or keep rewards nearer to [-1, 1]"


class SkipCounter:
    """Reports the updates of one behavior that were not finite."""

    def __init__(self, behavior: str) -> None:
        self._behavior = behavior
        self._total = self._in_a_row = 0

    def count(self, stats: Stats) -> None:
        if SKIPPED not in stats:
            self._in_a_row = 0
            return
        self._total += 1
        self._in_a_row += 1
        if self._in_a_row >= _MOST_SKIPS:
            raise TiltyardError(
                f"Learning of '{self._behavior}' has diverged: {_MOST_SKIPS} updates in a row were "
                f"not finite, and were skipped. {_AGAINST_OVERFLOW}; then go on with --resume."
            )
        if should_warn(self._total):
            log.warning(
                "An update of '%s' was not finite, and is skipped (%d so far). %s.",
                self._behavior,
                self._total,
                _AGAINST_OVERFLOW,
            )


def act_around_faults(
    behavior: str, policy: Policy, steps: Steps, memory: Floats, failed: Decision
) -> Decision:
    """Agents whose `failed` decision is not finite act as if they saw zeros.

    Their log-probabilities are NaN, which marks them for `NonFiniteFilter`.
    """
    finite = np.asarray(np.isfinite(failed.choices.log_prob).all(1))
    obs = tuple(np.where(finite, column.T, 0).T for column in steps.obs)
    decision = policy.act(steps._replace(obs=obs), memory * finite[:, None])
    if not np.isfinite(decision.choices.log_prob).all():
        raise TiltyardError(
            f"The policy of '{behavior}' overflows whatever it observes. {_AGAINST_OVERFLOW}."
        )
    log_prob = np.where(finite[:, None], decision.choices.log_prob, np.float32("nan"))
    return decision._replace(choices=decision.choices._replace(log_prob=log_prob))
