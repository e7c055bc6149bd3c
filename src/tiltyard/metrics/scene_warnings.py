"""Warnings of the usual mistakes in a scene, from what its agents see, do and receive."""

import logging
import math
from collections.abc import Iterator
from statistics import fmean, stdev

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats
from tiltyard.learn.agent_tracker import Records
from tiltyard.nets.heads import for_game

log = logging.getLogger(__name__)

_PERIOD, _SHORTEST_PERIOD = 5000, 500  # steps between checks
_MOST_TICKS = 400  # that one batch counts for: a moment of thousands of agents shows no change
_ROWS = 64  # of each batch of records that are looked at, so that this costs next to nothing
_UNREWARDED_STEPS = 60_000  # chance can take tens of thousands to find a sparse reward
_LONG_EPISODE, _VERY_LONG_EPISODE = 1000, 5000  # decisions
_HUGE, _AT_THE_LIMIT, _NEARLY_ALWAYS = 50, 0.98, 0.95
_COLLAPSED_BRANCH, _COLLAPSED_GAUSSIAN = 0.02, -2.0  # entropies; the second is a deviation of 0.03
_FIRST_EPISODES = 20
_SEVERAL = 10  # episodes
_OFTEN, _MUCH = 0.2, 0.25  # shares of the episodes, and of all reward

_MESSAGES = {
    "unrewarded": "has had a reward of zero in all its {steps:,} steps, so it has nothing to learn "
    "from. Check that the game adds rewards. If they are only rare, add curiosity, a curriculum or "
    "demonstrations.",
    "discarded": "has rewards that are discarded: {episodes:,} of its episodes had a reward before "
    "their first decision. No action led to it, so learning cannot use it. Add the reward before "
    "ending the episode, and not after that or while the next one begins.",
    "endless": "has episodes that never end: none has, after {decisions:,} decisions of one agent. "
    "Set the agent's Max Step, or end the episode when the task is won or lost.",
    "constant": "has a constant observation: the sensor '{sensor}' has not changed{where} in "
    "{steps:,} steps. Check what the game writes there, or leave it out.",
    "huge": "has a huge observation: the sensor '{sensor}' reaches {size:.4g} at index {i}. Set "
    "`normalize: true` under network_settings, or scale it to about [-1, 1].",
    "saturated": "has saturated actions: they are nearly always -1 or 1, and it {result}. Scale "
    "the observations and rewards to about [-1, 1], or lower learning_rate.",
    "collapsed": "has stopped exploring: its entropy has collapsed, and it {result}. Raise "
    "{bonus}, lower learning_rate, or scale large rewards down.",
}

Finding = tuple[str, dict[str, object]]  # a key of those, and what to fill in


class _Rewards:
    """Tells the rewards that follow a decision from those on an episode's first record."""

    def __init__(self) -> None:
        self.usable = self._largest_usable = self._unusable = 0.0
        self._episodes = self.early_episodes = 0

    def add(self, records: Records) -> None:
        size = np.abs(records.steps.reward, dtype=float) + np.abs(records.steps.group_reward)
        first = records.age == 0
        self.usable += size[~first].sum()
        self._largest_usable = size[~first].max(initial=self._largest_usable)
        self._unusable += size[first].sum()
        self._episodes += int(first.sum())
        self.early_episodes += int(np.count_nonzero(size[first]))

    @property
    def discarded(self) -> bool:
        """A little is normal: before a first turn, or while the first decision is not yet due."""
        if self.early_episodes < _SEVERAL:
            return False
        if self._unusable / self.early_episodes > 2 * self._largest_usable:
            return True
        often = self.early_episodes > _OFTEN * self._episodes
        return often and self._unusable > _MUCH * (self._unusable + self.usable)


class SceneWarnings:
    """Gives each warning once for one behavior.

    `fresh` means that it started untrained, and `varied` that the game has environment parameters.
    """

    def __init__(
        self, name: str, spec: BehaviorSpec, settings: BehaviorSettings, fresh: bool, varied: bool
    ) -> None:
        self._name = name
        self._spec = spec
        self._settings = settings
        self._varied = varied
        self._period = max(min(_PERIOD, settings.max_steps // 4), _SHORTEST_PERIOD)
        self._steps = self._clock = self._oldest = 0
        self._ended = self._grouped = False
        self._said: set[str] = set()
        self._rewards = _Rewards()
        self._extremes: dict[int, list[Floats]] = {
            i: [] for i, sensor in enumerate(spec.observations) if sensor.size
        }
        self._actions: list[Floats] = []
        self._log_probs: list[Floats] = []
        self._returns: list[float] = []
        # Returns tell of progress only if they start from chance, and the task stays the same.
        self._first_returns: list[float] = []
        self._can_tell_progress = fresh and not (varied or settings.self_play)

    def add(self, records: Records) -> None:
        steps, ended = records.steps, records.ended
        self._steps += len(ended)
        self._rewards.add(records)
        self._grouped = self._grouped or bool(steps.group.any())
        if not self._ended:
            self._ended, self._oldest = bool(ended.any()), max(self._oldest, records.age.max())
        returns = (records.score + records.group_score)[ended & (records.age > 0)].tolist()
        self._first_returns += returns[: _FIRST_EPISODES - len(self._first_returns)]
        self._returns += returns
        rows = np.flatnonzero(~ended)
        rows = rows[np.arange(min(len(rows), _ROWS)) * 7919 % max(len(rows), 1)]  # in no rhythm
        self._actions.append(records.choices.action[rows])
        self._log_probs.append(records.choices.log_prob[rows])
        for i, extremes in self._extremes.items():
            seen = np.concatenate([*extremes, steps.obs[i].reshape(len(ended), -1)])
            extremes[:] = [np.stack([seen.min(0), seen.max(0)])]
        self._clock += min(len(ended), _MOST_TICKS)
        if self._clock >= self._period:
            self._check()

    def _check(self) -> None:
        findings = [*self._of_the_scene(), *self._of_the_sensors(), *self._of_the_policy()]
        for kind, facts in findings:
            if kind not in self._said:
                message = _MESSAGES[kind].format(steps=self._steps, **facts)
                log.warning("'%s' %s", self._name, message)
        self._said.update(kind for kind, _ in findings)
        self._clock = 0
        self._extremes, self._actions, self._log_probs, self._returns = {}, [], [], []

    def _of_the_scene(self) -> Iterator[Finding]:
        settings, halfway = self._settings, self._steps >= self._settings.max_steps / 2
        guided = settings.reward_signals.active.keys() != {"extrinsic"} or settings.demos
        # A group's members share their chances of a reward, so a short run says little of them.
        long_enough = self._steps >= _UNREWARDED_STEPS or (halfway and not self._grouped)
        if self._rewards.discarded:
            yield "discarded", {"episodes": self._rewards.early_episodes}
        if long_enough and not (self._rewards.usable or guided):
            yield "unrewarded", {}
        if not self._ended and self._oldest > (_LONG_EPISODE if halfway else _VERY_LONG_EPISODE):
            yield "endless", {"decisions": self._oldest}

    def _of_the_sensors(self) -> Iterator[Finding]:
        """Only at the first check, when the agents still try everything."""
        for i, (extremes,) in self._extremes.items():
            sensor, (low, high) = self._spec.observations[i], extremes
            constant, is_vector = low == high, len(sensor.shape) == 1
            # A flag, or one of a one-hot, may well stay as it is for long. So may a parameter.
            flags = np.isin(low, (0, 1)) & np.isin(high, (0, 1))
            stuck = np.flatnonzero(constant & ~(flags & (flags & ~constant).any()))
            if (constant.all() or (is_vector and len(stuck))) and not (sensor.goal or self._varied):
                places = ", ".join(map(str, stuck[:8])) + (", ..." if len(stuck) > 8 else "")
                where = "" if constant.all() else f" at index {places}"
                yield "constant", {"sensor": sensor.name or i, "where": where}
            size = np.maximum(-low.astype(float), high)
            if is_vector and size.max() > _HUGE and not self._settings.network_settings.normalize:
                yield "huge", {"sensor": sensor.name or i, "size": size.max(), "i": size.argmax()}

    def _of_the_policy(self) -> Iterator[Finding]:
        """A good policy may be sure of itself, and go at full speed. It does so to some purpose."""
        settings, size = self._settings, self._spec.actions.continuous
        actions, log_probs = np.concatenate(self._actions), np.concatenate(self._log_probs)
        if len(actions) < _ROWS or settings.network_settings.deterministic:
            return
        entropy = -log_probs.mean(0)
        given = for_game(actions[:, :size], settings.traits.squashed_actions)
        steady = np.hstack([np.sign(given), actions[:, size:]])
        blind = ((steady == np.median(steady, 0)).mean(0) > _NEARLY_ALWAYS).all()
        if not (blind or self._has_gained_nothing()):
            return
        result = "does the same whatever it sees" if blind else "earns no more than at the start"
        if size and (np.abs(given) > _AT_THE_LIMIT).mean() > _NEARLY_ALWAYS:
            yield "saturated", {"result": result}
        limits = np.where(np.arange(len(entropy)) < size, _COLLAPSED_GAUSSIAN, _COLLAPSED_BRANCH)
        bonus = settings.traits.entropy_setting
        if bonus and (entropy < limits).all():
            yield "collapsed", {"result": result, "bonus": bonus}

    def _has_gained_nothing(self) -> bool:
        first, latest = self._first_returns, self._returns
        if not self._can_tell_progress or min(len(first), len(latest)) < _FIRST_EPISODES:
            return False
        return fmean(latest) <= fmean(first) + stdev(first) / math.sqrt(len(first))
