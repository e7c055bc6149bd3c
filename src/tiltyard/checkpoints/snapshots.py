"""What is saved of a learner, and how it comes back. `restore` mirrors `snapshot`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.checkpoints import replay_file
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.progress import Progress, RngState, RngStates, StoredEpisodes
from tiltyard.checkpoints.replay_file import Restored
from tiltyard.checkpoints.run_state import RunState
from tiltyard.learn.buffers.snapshot import BufferSnapshot
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Weights
from tiltyard.learn.self_play import PolicySnapshot, Pool
from tiltyard.learn.update import LearnerState
from tiltyard.metrics.learning_curve import CurveState
from tiltyard.metrics.reward_profile import RewardProfile
from tiltyard.nets.normalizer import Normalizers

TEACHER = "teacher"  # the tensor that holds the bytes of the teacher's ONNX model


@dataclass(frozen=True)
class Snapshot:
    """A behavior at one moment. Training on changes nothing in it."""

    step: int
    tree: Callable[[], dict[str, Any]]  # the tensors of its checkpoint; it may wait for them
    weights: Weights  # for its model
    progress: Progress
    replay: BufferSnapshot | None
    reward: float | None
    elo: float | None


def snapshot(
    learner: Learner,
    *,
    step: int,
    run: RunState,
    episodes: StoredEpisodes,
    curve: CurveState,
    rewards: RewardProfile,
    reward: float | None,
    with_replay: bool,
) -> Snapshot:
    """It is quick, because weights are never changed in place and so need no copy."""
    self_play, buffer = learner.self_play, learner.algorithm.saved_buffer
    pool = self_play.pool if self_play else None
    generators = learner.generators._asdict()
    progress = Progress(
        run=run,
        rng_states=RngStates(**{name: RngState.of(rng) for name, rng in generators.items()}),
        update_clock=list(learner.algorithm.update_clock),
        self_play=self_play.state if self_play else None,
        interim=[],
        episodes=episodes,
        curve=curve,
        rewards=rewards,
    )
    state, latest_normalizers = learner.whole_state(), learner.latest_normalizers
    model = learner.teacher_model
    teacher = {TEACHER: np.frombuffer(model, np.uint8)} if model else {}
    return Snapshot(
        step=step,
        tree=lambda: _tree(state(), latest_normalizers, pool) | teacher,
        weights=learner.weights,
        progress=progress,
        replay=buffer.snapshot() if buffer and with_replay else None,
        reward=reward,
        elo=float(self_play.elo) if self_play else None,
    )


def restore(learner: Learner, stored: Checkpoint, replays: list[Path]) -> Restored:
    """Resume an untrained learner, with its buffer from one of `replays`.

    A checkpoint of ML-Agents, or of format 1, has no `progress`.
    """
    self_play, buffer = learner.self_play, learner.algorithm.saved_buffer
    progress = stored.progress
    latest_normalizers = learner.state.normalizers if progress else None
    pool = _empty_pool(learner, stored) if self_play else None
    tree = stored.fill(_tree(learner.state, latest_normalizers, pool))
    latest_normalizers, pool = tree.pop("seen"), tree.pop("self_play")
    learner.load(LearnerState(**tree), latest_normalizers or tree["normalizers"])
    if progress:
        for name, rng in learner.generators._asdict().items():
            getattr(progress.rng_states, name).restore(rng)
    if self_play:
        self_play.load(stored.step, pool, progress.self_play if progress else None)
    replay = replay_file.restore(replays, buffer, stored.step) if buffer else Restored()
    if replay.path and progress and not learner.settings.fills_idle_time:
        learner.algorithm.update_clock = progress.update_clock
    learner.algorithm.go_on_from(learner.state.train_state)
    return replay


def initialize(learner: Learner, stored: Checkpoint) -> None:
    """Start a new run from the weights of another."""
    tree = stored.fill(learner.state._asdict())
    learner.load(LearnerState(**tree), tree["normalizers"])
    learner.algorithm.go_on_from(learner.state.train_state)
    learner.forget_rewards(keep=0)  # the other game may have had others
    if learner.self_play:
        learner.self_play.load(step=0, pool=None, state=None)


def _tree(state: LearnerState, latest: Normalizers | None, pool: Pool | None) -> dict[str, Any]:
    """Its keys are stored."""
    return state._asdict() | {"seen": latest, "self_play": pool}


def _empty_pool(learner: Learner, stored: Checkpoint) -> Pool | None:
    """One with the shape of the checkpoint's, to be filled from it."""
    count = stored.count("self_play.snapshots")
    if not count:
        return None
    blank = PolicySnapshot(learner.weights, np.zeros(()))
    state = stored.progress.self_play if stored.progress else None
    playing = dict.fromkeys(state.rated_as if state else (), blank)
    return Pool(elo=np.zeros(()), snapshots=[blank] * count, playing=playing)
