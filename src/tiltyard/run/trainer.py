"""One behavior in a run: its agents, its step count, and what falls due as that grows."""

import logging
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Steps
from tiltyard.learn import support
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Decision
from tiltyard.learn.roster import Roster
from tiltyard.run import checkpoint, checks, files
from tiltyard.run.context import Context
from tiltyard.run.result import BehaviorResult
from tiltyard.run.summaries import Summaries

log = logging.getLogger(__name__)

_MOST_BACKLOG = 256  # records that may wait to be settled


class Trainer:
    """Making one loads and checks everything, and writes nothing."""

    def __init__(self, name: str, spec: BehaviorSpec, context: Context, device: Any) -> None:
        self.name, self.spec, self._context = name, spec, context
        self.settings = settings = context.options.settings_for(name)
        support.check(name, settings, spec)
        resumed = context.folder.resume_point(name)
        origin = resumed or context.folder.initial_weights(name, settings.init_path)
        stored = checkpoint.read(origin) if origin else None
        self.roster = Roster(spec.actions)
        self.first_step = stored.step if stored and resumed else 0
        entropy = [context.options.env_settings.seed, zlib.crc32(name.encode()), self.step]
        self._learner = Learner(
            spec, settings, np.random.SeedSequence(entropy), device, context.stop
        )
        if stored:
            self._learner.restore(stored.fill(self._learner.knowledge))
            log.info("%s %s.", "Resuming from" if resumed else "Initializing from", origin)

        inference = context.options.checkpoint_settings.inference
        self.last_step = settings.max_steps + (self.step if inference else 0)
        self.training = not inference
        if self.done:
            log.warning("'%s' has already passed max_steps. Raise it to train on.", name)
        self.summaries = Summaries(name, settings, context, self.step)
        # Small against a rollout, so that updates come on time. Lessons need each episode at once.
        backlog = min(self._learner.rollout_size // 16, _MOST_BACKLOG)
        self._backlog_limit = 0 if context.curriculum.watches(name) else backlog
        self._next_event = 0
        self._next_save = _next_multiple(self.step, settings.steps_between_checkpoints)
        self._saved: Path | None = None

    def start(self) -> None:
        self.summaries.open()
        if self.training and not self.done:
            self._learner.warm_up()

    @property
    def step(self) -> int:
        return self.first_step + self.roster.outcomes

    @property
    def done(self) -> bool:
        return self.step > self.last_step

    def act(self, steps: Steps) -> Decision:
        checks.check_observations(self.name, self.spec, steps)
        decision = self._learner.policy.act(steps)
        checks.check_decision(self.name, steps, decision.log_prob)
        self.summaries.entropies.append(decision.entropy)
        return decision

    def forget(self, game: int) -> None:
        """Drop the episodes of a game that was reset."""
        self._settle()
        slots = self.roster.clear(game)
        if self.training:
            self._learner.experience.abandon(slots)

    def do_what_is_due(self) -> None:
        step = self.step
        if self.roster.backlog < self._backlog_limit and step < self._next_event:
            return
        self._settle()
        if self.training and not self.done:
            self.summaries.add_update(self._learner.learn(step / self.settings.max_steps))
        if step >= self.summaries.next_step:
            self.summaries.write(step, self.training, self._learner.recent_values)
        if self.training and self.done:
            self.finish()
        elif self.training and step >= self._next_save:
            self._save()
        events = [self.summaries.next_step, self._next_save, self.last_step + 1]
        self._next_event = min(event for event in events if event > step)

    def finish(self) -> None:
        """Stop learning, and save. The agents can go on acting."""
        training, self.training = self.training, False
        try:
            self.summaries.add_update(self._learner.finish())
            self._settle()
        finally:
            if training and self.step and self._saved != self._checkpoint_path():
                self._save()

    @property
    def result(self) -> BehaviorResult:
        return BehaviorResult(
            steps=self.step,
            mean_reward=self.summaries.recent.mean,
            model=self._context.folder.model(self.name) if self._saved else None,
            checkpoint=self._saved,
        )

    def _settle(self) -> None:
        if not self.roster.backlog:
            return
        self.summaries.tally_entropies()
        records = self.roster.settle()
        checks.check_observations(self.name, self.spec, records.steps)
        checks.check_rewards(self.name, records.steps)
        if self.training:
            self._learner.experience.add(records)
        played = records.ended & (records.age > 0)  # an agent can end without ever deciding
        if played.any():
            self.summaries.add_episodes(self.step, records.score[played], records.age[played])
            self._context.curriculum.add_episodes(self.name, records.score[played].tolist())

    def _checkpoint_path(self) -> Path:
        return self._context.folder.checkpoint(self.name, self.step)

    def _save(self) -> None:
        """The checkpoint first and the pruning last, so that any crash leaves one to resume."""
        context, path = self._context, self._checkpoint_path()
        context.timers.enter("saving")
        description = {
            "behavior": self.name,
            "spec": asdict(self.spec),
            "settings": self.settings.model_dump(mode="json"),
        }
        checkpoint.write(path, self._learner.knowledge, self.step, description)
        model, latest = self._learner.onnx(), context.folder.model(self.name)
        files.write(path.with_suffix(".onnx"), model)
        files.write(latest, model)
        context.folder.prune(self.name, self.settings.keep_checkpoints)
        reward = self.summaries.reward_since_update
        context.status.add_checkpoint(self.name, self.step, reward, path, latest)
        context.status.write(context.curriculum.lessons)
        log.info("Exported %s", path.with_suffix(".onnx"))
        self._saved = path
        self._next_save = _next_multiple(self.step, self.settings.steps_between_checkpoints)


def _next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
