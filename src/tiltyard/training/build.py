"""Building what one behavior learns and acts with."""

import logging
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tiltyard.checkpoints import checkpoint, snapshots
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.store import CheckpointStore
from tiltyard.checkpoints.transfer.carry import carried
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import CheckpointError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.idle_learner import IdleTimeLearner
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Policy
from tiltyard.learn.update import Updater
from tiltyard.training import checks, demos, devices, fallback
from tiltyard.training.context import Context

log = logging.getLogger(__name__)


class Parts(NamedTuple):
    """What a `Trainer` starts with. With `--inference` there is no learner and no store."""

    settings: BehaviorSettings
    policy: Policy
    learner: Learner | None
    store: CheckpointStore | None
    resumed: Checkpoint | None
    untrained: bool


def build(
    name: str,
    spec: BehaviorSpec,
    context: Context,
    device: Any,
    grouped: bool,
    behaviors: Collection[str],
) -> Parts:
    """Load and check everything, and write nothing.

    `grouped` is whether agents came in groups. `behaviors` has all that have appeared so far.
    """
    options = context.options
    settings = options.settings_for(name)
    settings.check_trainer(name)
    checks.check_behavior(name, spec)
    resumed = context.loader.resumed(name)
    stored = resumed or context.loader.initial_weights(name, settings.init_path, behaviors)
    settings = fallback.choose_trainer(name, settings, stored, grouped)
    step = resumed.step if resumed else 0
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
        learner_class = IdleTimeLearner if settings.fills_idle_time else Learner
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
    return Parts(settings, policy, learner, store, resumed, untrained=not stored)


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
