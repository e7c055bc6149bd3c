"""One behavior in a run: it counts the steps, and says when to update, summarize and save."""

import logging

import numpy as np

from tiltyard.checkpoints import snapshots
from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.core.cleanup import run_all
from tiltyard.core.result import BehaviorResult
from tiltyard.core.specs import BehaviorSpec, team_of
from tiltyard.core.steps import Floats, Source, Steps
from tiltyard.learn.agent_tracker import AgentTracker, Choices, Records
from tiltyard.learn.divergence import SkipCounter
from tiltyard.learn.exploration import EzGreedy
from tiltyard.learn.learner import Learner
from tiltyard.learn.non_finite import NonFiniteFilter
from tiltyard.learn.policy import Policy
from tiltyard.learn.self_play import SelfPlay
from tiltyard.metrics.learning_curve import LearningCurve
from tiltyard.metrics.returns import is_episode
from tiltyard.metrics.reward_profile import RewardWatch
from tiltyard.metrics.scene_warnings import SceneWarnings
from tiltyard.metrics.summaries import Summaries
from tiltyard.training.acting import ActionSelector
from tiltyard.training.build import Parts
from tiltyard.training.context import Context

log = logging.getLogger(__name__)

_MOST_BACKLOG = 256  # records that may wait to be flushed
_COOL_DOWN = 0.2  # of the steps of this launch


class Trainer:
    """The loop gives it steps with `collect`, and then calls `update`, `summarize` and `save`."""

    def __init__(self, name: str, spec: BehaviorSpec, parts: Parts, context: Context) -> None:
        self.name = name
        self.spec = spec
        self.settings = settings = parts.settings
        self.learner = learner = parts.learner  # None if it does not learn, or no longer
        self.store = parts.store
        self.teams: dict[str, int] = {}  # by key
        self.updates = 0
        self.lesson_updates = 0  # without a teacher, since the launch or a change of the game
        self.starts_trained = not parts.untrained
        self._context = context
        self._policy = parts.policy
        self._self_play = learner.self_play if learner else None

        memory_size = settings.network_settings.memory_size
        self._all_teams_learn = settings.traits.all_teams_learn
        takes_turns = bool(self._self_play) and not self._all_teams_learn
        follow_groups = settings.traits.group_critic or takes_turns
        self._tracker = AgentTracker(spec.actions, memory_size, follow_groups)
        self._filter = NonFiniteFilter(name, spec)
        self._skips = SkipCounter(name)
        varied = bool(context.options.environment_parameters)
        self._scene_warnings = SceneWarnings(name, spec, settings, parts.untrained, varied)
        backlog = learner.algorithm.backlog if learner else _MOST_BACKLOG
        self._backlog_limit = min(backlog, _MOST_BACKLOG)
        if context.curriculum.watches(name) or takes_turns:
            self._backlog_limit = 0  # lessons and ratings need each episode at once

        self.first_step = self.saved_at = parts.resumed.step if parts.resumed else 0
        self.last_step = settings.max_steps + (0 if learner else self.first_step)
        self._was_done = self.done  # before this resume, so it only plays along
        if self.done:
            log.warning("'%s' has already passed max_steps. Raise it to train on.", name)
        self._next_save = _next_multiple(self.step, settings.steps_between_checkpoints)
        self._final: Snapshot | None = None
        self._has_begun = False

        is_taught = bool(learner and learner.teacher_model)
        curve = LearningCurve(parts.curve, is_untrained=parts.untrained and not is_taught)
        self.summaries = Summaries(
            name, settings, self.step, context.writers, context.callbacks, context.timers, curve
        )
        progress = parts.resumed.progress if parts.resumed and learner else None
        self.rewards = RewardWatch(progress.rewards if progress else None, curve, self.step)
        if progress and progress.run.curriculum.lessons == context.curriculum.lessons:
            self.summaries.returns.restore(progress.episodes)
        elif progress:
            curve.restart(self.step)
            self.rewards.begin_lesson()

        self.selector = ActionSelector(name, memory_size, self.summaries.entropies)
        self.selector.own = self._policy
        explores = learner and learner.algorithm.ez_greedy_share(0)
        if learner and explores and not settings.network_settings.deterministic:
            share = learner.algorithm.ez_greedy_share
            self.selector.ez_greedy = EzGreedy(spec.actions, learner.generators.acting, share)

    @property
    def step(self) -> int:
        return self.first_step + self._tracker.steps

    @property
    def done(self) -> bool:
        return self.step > self.last_step

    @property
    def has_played(self) -> bool:
        """Whether it has taken a step in this launch. Until then it writes no file."""
        return self.step > self.first_step and not self._was_done

    @property
    def elo(self) -> float | None:
        return float(self._self_play.elo) if self._self_play else None

    @property
    def plays_itself(self) -> bool:
        """By the method of `auto`, whose Elo rating is too noisy to choose a model by."""
        return bool(self._self_play) and self._all_teams_learn

    def add_team(self, key: str) -> None:
        self.teams[key] = team_of(key)
        if self._self_play:
            self._context.league.join(self._self_play, self.teams[key])

    def policy_for(self, key: str) -> Policy:
        """The learner's policy, or in self-play an opponent's."""
        if not (self._self_play and self._is_opponent(key)):
            return self._policy
        opponent = self._self_play.opponents[self.teams[key]]
        is_latest = opponent.playing.elo is self._self_play.elo
        return self._policy if is_latest and self._all_teams_learn else opponent.policy

    def _is_opponent(self, key: str) -> bool:
        return bool(self._self_play) and not self._context.league.is_learning(self.teams[key])

    def learns_from(self, key: str) -> bool:
        return key in self.teams and (self._all_teams_learn or not self._is_opponent(key))

    def collect(
        self, source: Source, terminals: Steps | None, decided: tuple[Steps, Choices] | None
    ) -> None:
        """Take what one report holds for one team. It waits in the tracker until a flush."""
        dropped, terminals, decided = self._filter.filter(source, terminals, decided)
        if dropped:
            self._flush()
            slots = self._tracker.drop(source, dropped)
            self.summaries.returns.abandon(slots)
            if self.learner:
                self.learner.discard(slots)
        may_meet_groups = self.settings.traits.credits_groups and not self._tracker.follows_groups
        if may_meet_groups and decided and decided[0].group.any():
            self._flush()
            self._tracker.follow_groups()
        if self.learns_from(source[1]):
            self._tracker.add(source, terminals, decided)
        is_opponent = self._is_opponent(source[1])
        if self._self_play and decided and is_opponent:
            self._self_play.opponent_steps += len(decided[0].agent)
        if self._self_play and self._all_teams_learn and terminals and not is_opponent:
            rewards = terminals.reward + terminals.group_reward
            died_early = (terminals.group != 0) & (terminals.group_reward == 0)
            self._rate(self._self_play, rewards[~terminals.interrupted & ~died_early])

    @property
    def has_work(self) -> bool:
        """Records are flushed in batches. The first go at once, to start the compilation."""
        if self._tracker.backlog >= self._backlog_limit or not self._tracker.flushed:
            return True
        must_save = self.learner and (self.done or self.step >= self._next_save)
        return must_save or self.step >= self.summaries.next_step

    def update(self) -> None:
        """Flush the waiting records into the buffer, and run the updates that are due."""
        self._flush()
        if self.learner and not self.done:
            for stats in self.learner.update(self.step):
                self.summaries.add_update(stats)
                self._skips.count(stats)
                self.updates += 1
                self.lesson_updates += not self.learner.teacher_model
        if self._self_play:
            self._self_play.advance(self.step, retired=self.done)

    def summarize(self) -> None:
        """Write a summary, every `summary_freq` steps."""
        if self.step >= self.summaries.next_step:
            values = None
            if self.learner:
                self.summaries.add_update(self.learner.wait_for_critic())
                values = self.learner.recent_values
            self.summaries.write(self.step, values, self.elo, self._context.curriculum.lessons)

    def save(self) -> None:
        """Save a checkpoint, every `checkpoint_interval` steps and at `max_steps`."""
        if self.learner and self.done:
            self.finish()
        elif self.learner and self.step >= self._next_save:
            self._next_save = _next_multiple(self.step, self.settings.steps_between_checkpoints)
            self._submit(self.snapshot(with_replay=True))

    def save_interim(self) -> None:
        """Save between the checkpoints that are due. It has no effect on what is learned."""
        if self.learner and self.step > self.saved_at and not self._was_done:
            self._begin()
            self._submit(self.snapshot(with_replay=True), interim=True)

    def snapshot(self, with_replay: bool = False) -> Snapshot:
        """The behavior as it is now, or as it was when it stopped learning."""
        if not self.learner:
            assert self._final
            return self._final
        mean = self.summaries.returns.latest()
        return snapshots.snapshot(
            self.learner,
            step=self.step,
            run=self._context.run_state(),
            episodes=self.summaries.returns.snapshot(),
            curve=self.summaries.curve.state,
            rewards=self.rewards.profile,
            reward=mean.reward if mean else None,
            with_replay=with_replay,
        )

    def reset_game(self, game: int) -> None:
        """Drop the episodes that were under way in this game."""
        self._flush()
        slots = self._tracker.clear(game)
        self.summaries.returns.abandon(slots)
        self._filter.clear(game)
        if self.learner:
            self.learner.algorithm.buffer.abandon(slots)

    def begin_lesson(self) -> None:
        """The game's parameters have changed."""
        self._flush()
        self._forget_returns()
        self.rewards.begin_lesson()
        if self.learner:
            self.learner.algorithm.begin_lesson()

    def cool_down(self) -> None:
        """Stop as soon as the algorithm has let its weights settle."""
        assert self.learner
        most = int(_COOL_DOWN * (self.step - self.first_step))
        if steps := self.learner.algorithm.cool_down(self.step, most):
            log.info("It first takes %d more steps, while its learning rate falls to 0.", steps)
            self.last_step = self.step + steps
        else:
            self.stop_early()

    def stop_early(self) -> None:
        self._flush()
        self.last_step = self.step - 1
        self.finish()

    def finish(self) -> None:
        """Stop learning, and save. The agents can go on acting."""
        self.selector.ez_greedy = None
        run_all(self._flush, self._wait_for_learner, self._save_last)

    def result(self) -> BehaviorResult:
        saved = self.store.newest if self.store else None
        mean = self.summaries.returns.latest()
        return BehaviorResult(
            steps=self.step,
            mean_reward=mean.reward if mean else None,
            mean_group_reward=mean.group_reward if mean and self.summaries.groups_apart else None,
            elo=self.elo,
            model=self._context.folder.model(self.name) if saved else None,
            checkpoint=saved,
        )

    def _wait_for_learner(self) -> None:
        if self.learner:
            self.summaries.add_update(self.learner.finish())

    def _save_last(self) -> None:
        if self.learner and self.store:
            self._final = self.snapshot()
            if self.has_played or self.store.incomplete:
                self._submit(self.snapshot(with_replay=True), last=True)
            self.learner = None

    def _submit(self, snapshot: Snapshot, *, interim: bool = False, last: bool = False) -> None:
        assert self.store
        self._context.timers.enter("saving")
        self._context.saver.submit(self.store, snapshot, interim=interim, last=last)
        self.saved_at = self.step

    def _begin(self) -> None:
        """Start to write in the run's folder, once there is a step to show for it."""
        if self.has_played and not self._has_begun:
            folder = self._context.folder
            folder.begin()
            self._has_begun = True
            events = None if folder.read_only else folder.behavior(self.name)
            self.summaries.open(events, folder.launch)
            if self.store:
                self._context.saver.register(self.store, self.snapshot)

    def _flush(self) -> None:
        if not self._tracker.backlog:
            return
        self._begin()
        self.summaries.add_entropies()
        records = self._tracker.flush()
        if self.learner and not self._was_done:
            self.learner.add(records)
            self._scene_warnings.add(records)
        self._count_episodes(records)
        if self.learner and not self._was_done:
            self._watch_rewards(self.learner, records)

    def _watch_rewards(self, learner: Learner, records: Records) -> None:
        """Against changing opponents, the same agent does not earn the same."""
        rewards = records.steps.reward + records.steps.group_reward
        is_steady = not self._self_play and records.ended.any()
        difference = self.rewards.add(rewards, self.summaries.returns if is_steady else None)
        if difference:
            log.warning(
                "The rewards of '%s' have changed since the run was saved. %s The agent keeps its "
                "skill, but the earlier steps and scores no longer count.",
                self.name,
                difference,
            )
            self._forget_returns()
            self.summaries.returns.forget()
            learner.forget_rewards(keep=self._tracker.flushed)

    def _forget_returns(self) -> None:
        self.summaries.returns.begin_lesson()
        self.summaries.curve.restart(self.step)
        self.lesson_updates = 0

    def _count_episodes(self, records: Records) -> None:
        own, group = records.score, records.group_score
        self.summaries.returns.add(self.step, records.slot, records.age, records.ended, own, group)
        ended = records.ended & is_episode(records.age, own, group)
        if not ended.any():
            return
        own, group = own[ended], group[ended]
        timeouts = records.steps.interrupted[ended]
        self.summaries.add_episodes(self.step, own, group, records.age[ended], timeouts)
        reward = own if self.summaries.groups_apart else own + group
        self._context.curriculum.add_episodes(self.name, reward.tolist(), group.tolist())
        if self._self_play and not self._all_teams_learn:
            rewards = records.steps.reward + records.steps.group_reward
            self._rate(self._self_play, rewards[ended & records.group_terminated])

    def _rate(self, self_play: SelfPlay, last_rewards: Floats) -> None:
        """Of the episodes of the team whose turn it is."""
        for sign in np.sign(last_rewards).tolist():
            self._context.league.rate(self_play, (sign + 1) / 2)


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
