"""How far the workers may run ahead of the learner, and how far they did."""

import logging

import numpy as np

from tiltyard.cluster.worker_pool import AHEAD
from tiltyard.learn.algorithms.lag_correction import DISREGARDED
from tiltyard.learn.non_finite import should_warn
from tiltyard.training.ray.messages import RolloutBatch
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

TAG = "Policy/Lag"
_MOST_UPDATES = 4  # of lag, beyond what the steps on their way account for
_LEAST_PENDING, _WITHOUT_LEARNING = 256, 4096


def quota(trainer: Trainer, workers: int) -> float:
    """The decisions in one batch. All pending batches together hold half a rollout.

    With a replay buffer they hold the steps of a few updates.
    """
    if not trainer.learner:
        pending = _WITHOUT_LEARNING
    elif trainer.settings.traits.replay_buffer:
        pending = max(4 * trainer.learner.algorithm.backlog, _LEAST_PENDING)
    else:
        pending = _rollout(trainer) // 2
    return pending / (AHEAD * workers)


class Lags:
    """Counts the updates between sending weights to a worker and receiving its steps."""

    def __init__(self) -> None:
        self._total = self._decisions = self._most = self._late = self._late_batches = 0

    def record(
        self, batch: RolloutBatch, key: str, trainer: Trainer, workers: int, where: str
    ) -> None:
        """Count a batch's lag. If it is too late for PPO or POCA, mark its actions as ignored."""
        choices = [each.choices for each in batch.played if key in each.choices]
        if not (choices and batch.roles[key].learns and trainer.learner):
            return
        lag = trainer.updates - batch.roles[key].updates
        count = sum(len(each[key].action) for each in choices)
        trainer.summaries.period.add(TAG, np.full(count, lag))
        self._total += lag * count
        self._decisions += count
        on_their_way = AHEAD * workers * count
        most_lag = _MOST_UPDATES + on_their_way // _rollout(trainer)
        if trainer.settings.traits.replay_buffer or lag <= most_lag:
            self._most = max(self._most, lag)
            return
        for each in choices:
            finite = np.isfinite(each[key].log_prob)  # the others are for `NonFiniteFilter`
            log_prob = np.where(finite, DISREGARDED, each[key].log_prob)
            each[key] = each[key]._replace(log_prob=log_prob)
        self._late += count
        self._late_batches += 1
        if should_warn(self._late_batches):
            log.warning(
                "Steps of '%s' from %s came %d updates late, so its policy ignores them.",
                trainer.name,
                where,
                lag,
            )

    def summary(self) -> str | None:
        """A line for the log at the end of the run."""
        if not self._decisions:
            return None
        late = f" Of all steps {self._late / self._decisions:.2%} came too late for the policy."
        return (
            f"The workers' weights lagged by {self._total / self._decisions:.2f} updates on "
            f"average, and by at most {self._most} in what was learned.{late if self._late else ''}"
        )


def _rollout(trainer: Trainer) -> int:
    hyper = trainer.settings.hyperparameters
    return max(hyper.buffer_size or 1, hyper.batch_size or 1)
