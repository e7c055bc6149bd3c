"""One behavior in a run: its agents, its step count, and what falls due as that grows."""

import logging
import zlib
from contextlib import ExitStack
from typing import Any

import numpy as np

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.store import Save
from tiltyard.core.result import BehaviorResult
from tiltyard.core.specs import BehaviorSpec, team_of
from tiltyard.core.steps import Source, Steps
from tiltyard.learn.agent_tracker import AgentTracker, Choices, Records
from tiltyard.learn.algorithms.base import Algorithm
from tiltyard.learn.non_finite import NonFiniteFilter
from tiltyard.learn.policy import Policy
from tiltyard.metrics.returns import is_episode
from tiltyard.metrics.scene_warnings import SceneWarnings
from tiltyard.metrics.summaries import Summaries
from tiltyard.training import checks, devices, fallback
from tiltyard.training.acting import ActionSelector
from tiltyard.training.context import Context
from tiltyard.training.learner_setup import Student

log = logging.getLogger(__name__)

_MOST_BACKLOG = 256  # records that may wait to be settled


class Trainer:
    """Making one loads and checks everything, and writes nothing."""

    def __init__(
        self, name: str, spec: BehaviorSpec, context: Context, device: Any, grouped: bool
    ) -> None:
        self.name, self.spec, self._context, self._league = name, spec, context, context.league
        settings = context.options.settings_for(name)
        settings.check_trainer(name)
        checks.check_behavior(name, spec)
        resumed = context.past.resumed(name)
        stored = resumed or context.past.initial_weights(name, settings.init_path)
        self.settings = settings = fallback.choose_trainer(name, settings, stored, grouped)
        self._groups_are_news = settings.traits.self_tuning
        self.first_step = stored.step if stored and resumed else 0
        entropy = [context.options.env_settings.seed, zlib.crc32(name.encode()), self.first_step]
        seed, network = np.random.SeedSequence(entropy), settings.network_settings
        self._student: Student | None = None
        self._final: Save | None = None
        places = devices.place(name, spec, settings, device)
        if context.options.checkpoint_settings.inference:
            rng = np.random.default_rng(seed)
            self._policy = Policy(spec, rng, network.deterministic, places.acting)
            with checks.blaming(name):
                self._policy.use(checkpoint.actor_weights(stored, spec, settings, rng))
        else:
            self._student = Student(
                name, spec, settings, context, stored, bool(resumed), seed, places
            )
            self._policy = self._student.policy
        if stored:
            log.info("%s %s.", "Resuming from" if resumed else "Initializing from", stored.path)

        self._self_play = self._student.self_play if self._student else None
        groups = settings.traits.group_critic or bool(self._self_play)
        self._tracker = AgentTracker(spec.actions, network.memory_size, groups)
        self._screen, self._skips = NonFiniteFilter(name, spec), checks.Skips(name)
        parameters = bool(context.options.environment_parameters)
        self._scene_warnings = SceneWarnings(
            name, spec, settings, fresh=not stored, varied=parameters
        )
        self._teams: dict[str, int] = {}
        self.last_step = settings.max_steps + (0 if self._student else self.step)
        if self.done:
            log.warning("'%s' has already passed max_steps. Raise it to train on.", name)
        self.summaries = Summaries(name, settings, context, self.step)
        self.selector = ActionSelector(name, network.memory_size, self.summaries.entropies)
        self.selector.own, self.updates = self._policy, 0
        self.selector.ez_greedy = self._student.ez_greedy if self._student else None
        backlog = self._student.learner.algorithm.backlog if self._student else _MOST_BACKLOG
        # Lessons and ratings need each episode at once.
        prompt = context.curriculum.watches(name) or self._self_play
        self._backlog_limit = 0 if prompt else min(backlog, _MOST_BACKLOG)
        self._next_event = 0
        self._next_save = _next_multiple(self.step, settings.steps_between_checkpoints)
        self.store = self._student.store if self._student else None
        self.saved_at = self.step
        self.was_finished = self.done  # before this resume, so it only plays along
        self._has_begun = False
        progress = resumed.progress if resumed else None
        if (
            progress
            and self.store
            and progress.shared.curriculum.lessons == context.curriculum.lessons
        ):
            self.summaries.returns.restore(progress.episodes)
        self._save_is_incomplete = False
        if self.store and resumed and resumed.header:
            self.store.newest = resumed.path
            self._save_is_incomplete = not self.store.has_saved(self.first_step)

    @property
    def step(self) -> int:
        return self.first_step + self._tracker.outcomes

    @property
    def done(self) -> bool:
        return self.step > self.last_step

    @property
    def has_played(self) -> bool:
        """Until it has, it changes nothing in the run's folder."""
        return self.step > self.first_step and not self.was_finished

    @property
    def elo(self) -> float | None:
        return float(self._self_play.elo) if self._self_play else None

    @property
    def algorithm(self) -> Algorithm | None:
        """None if it does not learn, or no longer."""
        return self._student.learner.algorithm if self._student else None

    def admit(self, key: str) -> None:
        """A team of this behavior has appeared."""
        self._teams[key] = team_of(key)
        if self._self_play:
            self._league.join(self._self_play, self._teams[key])

    @property
    def keys(self) -> list[str]:
        """Of its teams."""
        return list(self._teams)

    def policy_for(self, key: str) -> Policy:
        if self._self_play and not self._league.is_learning(self._teams[key]):
            return self._self_play.opponents[self._teams[key]].policy
        return self._policy

    def note(
        self, source: Source, terminals: Steps | None, decided: tuple[Steps, Choices] | None
    ) -> None:
        dropped, terminals, decided = self._screen.sift(source, terminals, decided)
        if dropped:
            self._flush()
            slots = self._tracker.drop(source, dropped)
            self.summaries.returns.abandon(slots)
            if self._student:
                self._student.learner.discard(slots)
        if self.policy_for(source[1]) is self._policy:
            self._tracker.note(source, terminals, decided)
        elif self._self_play and decided:
            self._self_play.opponent_steps += len(decided[0].agent)

    def forget(self, game: int) -> None:
        """Drop the episodes of a game that was reset."""
        self._flush()
        slots = self._tracker.clear(game)
        self.summaries.returns.abandon(slots)
        self._screen.clear(game)
        if self._student:
            self._student.learner.algorithm.buffer.abandon(slots)

    def begin_lesson(self) -> None:
        """The game's parameters have changed."""
        self._flush()
        self.summaries.returns.begin_lesson()
        if self._student:
            self._student.begin_lesson()

    def do_what_is_due(self) -> None:
        step, student = self.step, self._student
        if self._tracker.backlog < self._backlog_limit and step < self._next_event:
            return
        self._flush()
        if student and not self.done:
            for stats in student.learner.learn(step):
                self.summaries.add_update(stats)
                self._skips.count(stats)
                self.updates += 1
        if self._self_play:
            self._self_play.reach(step, retired=self.done)
        if step >= self.summaries.next_step:
            self.summaries.write(step, student.learner.recent_values if student else None, self.elo)
        if student and self.done:
            self.finish()
        elif student and step >= self._next_save:
            self._next_save = _next_multiple(step, self.settings.steps_between_checkpoints)
            self._save(student)
        events = [self.summaries.next_step, self._next_save, self.last_step + 1]
        self._next_event = min(event for event in events if event > step)

    def save_interim(self) -> None:
        """Between the saves that are due by steps. It has no effect on what is learned."""
        if self._student and self.step > self.saved_at and not self.was_finished:
            self._begin()
            self._save(self._student, interim=True)

    def snapshot(self) -> Save:
        """Without the replay buffer. It has no effect on what is learned."""
        if self._student:
            return self._student.freeze(self.step, self.summaries.returns, with_replay=False)
        assert self._final
        return self._final

    def retire(self) -> None:
        """End before `max_steps`."""
        self._flush()
        self.last_step = self.step - 1
        self.finish()

    def finish(self) -> None:
        """Stop learning, and save. The agents can go on acting."""
        student, self.selector.ez_greedy = self._student, None
        with ExitStack() as last_first:  # each is done even if the one before it fails
            if student and (self.has_played or self._save_is_incomplete):
                last_first.callback(self._save, student, last=True)
            if student:
                last_first.callback(self._keep_final, student)
                last_first.callback(lambda: self.summaries.add_update(student.learner.finish()))
            last_first.callback(setattr, self, "_student", None)
            self._flush()

    @property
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

    def _keep_final(self, student: Student) -> None:
        self._final = student.freeze(self.step, self.summaries.returns, with_replay=False)

    def _begin(self) -> None:
        if self.has_played and not self._has_begun:
            self._context.folder.begin(self.name)
            self._has_begun = True
            self.summaries.open()
            if self.store:
                self._context.saver.register(self.store, self.snapshot)

    def _flush(self) -> None:
        if not self._tracker.backlog:
            return
        self._begin()
        self.summaries.tally_entropies()
        records = self._tracker.flush()
        if self._student and not self.was_finished:
            self._student.learner.add(records)
            self._scene_warnings.add(records)
        if self._groups_are_news and records.steps.group.any():
            self._groups_are_news = False
            log.warning(
                "Agents of '%s' have joined groups since it began. auto takes a group's reward as "
                "each agent's own; to credit them as a group, use `trainer_type: poca`.",
                self.name,
            )
        self._count_episodes(records)

    def _count_episodes(self, records: Records) -> None:
        own, group = records.score, records.group_score
        self.summaries.returns.add(self.step, records.slot, records.age, records.ended, own, group)
        played = records.ended & is_episode(records.age, own, group)
        if not played.any():
            return
        own, group = own[played], group[played]
        self.summaries.add_episodes(self.step, own, group, records.age[played])
        reward = own if self.summaries.groups_apart else own + group
        self._context.curriculum.add_episodes(self.name, reward.tolist(), group.tolist())
        if self._self_play:
            last_rewards = (records.steps.reward + records.steps.group_reward)[
                played & records.over
            ]
            for sign in np.sign(last_rewards).tolist():
                self._league.rate(self._self_play, (sign + 1) / 2)

    def _save(self, student: Student, *, interim: bool = False, last: bool = False) -> None:
        self._context.timers.enter("saving")
        save = student.freeze(self.step, self.summaries.returns)
        self._context.saver.submit(student.store, save, interim=interim, last=last)
        self.saved_at = self.step


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
