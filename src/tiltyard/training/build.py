"""Building what one behavior learns and acts with."""

import logging
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiltyard.checkpoints import checkpoint, snapshots
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.store import CheckpointStore
from tiltyard.checkpoints.transfer.carry import carried, has_another_size
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import CheckpointError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.idle_learner import IdleTimeLearner
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Policy
from tiltyard.learn.student import StudentLearner
from tiltyard.learn.update import Updater
from tiltyard.metrics.learning_curve import CurveState
from tiltyard.training import checks, demos, devices, fallback
from tiltyard.training.context import Context
from tiltyard.training.teacher import (
    OnnxTeacher,
    named_teacher,
    resumed_teacher,
    teacher_of_another_size,
)

log = logging.getLogger(__name__)


class Parts(NamedTuple):
    """What a `Trainer` starts with. With `--inference` there is no learner and no store."""

    settings: BehaviorSettings
    policy: Policy
    learner: Learner | None
    store: CheckpointStore | None
    resumed: Checkpoint | None
    untrained: bool
    curve: CurveState


def build(
    name: str,
    spec: BehaviorSpec,
    context: Context,
    device: Any,
    behaviors: Collection[str],
) -> Parts:
    """Load and check everything, and write nothing.

    `behaviors` has all that have appeared so far.
    """
    options = context.options
    settings = options.settings_for(name)
    settings.check_trainer(name)
    checks.check_behavior(name, spec)
    resumed = context.loader.resumed(name)
    stored = resumed or context.loader.initial_weights(name, settings.init_path, behaviors)
    settings = fallback.choose_trainer(name, settings, stored)
    step = resumed.step if resumed else 0
    curve = _curve(stored, resumed)
    seed = np.random.SeedSequence([options.env_settings.seed, zlib.crc32(name.encode()), step])
    placement = devices.place(name, spec, settings, device)

    if options.checkpoint_settings.inference:
        learner = store = None
        rng = np.random.default_rng(seed)
        policy = Policy(spec, rng, settings.network_settings.deterministic, placement.acting)
        with checks.blaming(name):
            policy.use(checkpoint.actor_weights(stored, spec, settings, rng))
    else:
        demonstrations = demos.load(name, spec, settings)
        teacher = _teacher(name, spec, settings, options, stored, resumed)
        learner_class: Callable[..., Learner] = Learner
        if teacher:
            learner_class = partial(StudentLearner, teacher=teacher)
            if stored and not resumed and has_another_size(stored, settings):
                stored = None
        elif settings.fills_idle_time:
            learner_class = IdleTimeLearner
        with checks.blaming(name):
            learner = learner_class(
                Updater(spec, settings, demonstrations),
                seed=seed,
                devices=placement,
                stop=context.stop,
                policy_lags=bool(options.env_settings.ray_address),
            )
        policy = learner.policy
        store = CheckpointStore(name, spec, settings, context.folder, context.status)
        if resumed:
            with _pointing_to_initialize_from(name, spec, resumed):
                store.restore(learner, resumed)
        elif stored:
            with checks.blaming(name):
                stored = carried(name, stored, spec, settings, learner.state._asdict())
            snapshots.initialize(learner, stored)
    if stored:
        log.info("%s %s.", "Resuming from" if resumed else "Initializing from", stored.path)
    return Parts(settings, policy, learner, store, resumed, untrained=not stored, curve=curve)


def _teacher(
    name: str,
    spec: BehaviorSpec,
    settings: BehaviorSettings,
    options: RunOptions,
    stored: Checkpoint | None,
    resumed: Checkpoint | None,
) -> OnnxTeacher | None:
    seed = options.env_settings.seed % 2**31
    if resumed:
        return resumed_teacher(resumed, name, spec, seed)
    if settings.teacher:
        return named_teacher(settings.teacher, name, spec, options)
    if stored and has_another_size(stored, settings):
        with checks.blaming(name):
            return teacher_of_another_size(stored, name, spec, settings, seed)
    return None


def _curve(stored: Checkpoint | None, resumed: Checkpoint | None) -> CurveState:
    """A run that starts from another takes over only what that one earned without training."""
    earlier = stored.progress.curve if stored and stored.progress else None
    if resumed:
        return earlier or CurveState(start=resumed.step)
    return CurveState(first=earlier.first) if earlier else CurveState()


@contextmanager
def _pointing_to_initialize_from(
    name: str, spec: BehaviorSpec, resumed: Checkpoint
) -> Iterator[None]:
    try:
        yield
    except CheckpointError as error:
        if resumed.spec in (None, spec):
            raise
        raise CheckpointError(
            f"{resumed.path} does not fit. It was trained with {resumed.spec}, and '{name}' now "
            f"has {spec}. To carry the agent into the changed game, start a run with another "
            "--run-id, and name this one with --initialize-from."
        ) from error
