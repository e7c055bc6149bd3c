"""The game goes on while the learner is busy, and that changes nothing in what is learned."""

import threading
from pathlib import Path

import numpy as np
import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.envs.local import LocalGames
from tiltyard.learn.algorithms import ppo
from tiltyard.learn.optimization import NotFiniteError
from tiltyard.learn.update import Updater
from tiltyard.training import loop

from support import small, small_auto


def tensors(config):
    (result,) = tiltyard.train(config, env="line", seed=1, force=True).behaviors.values()
    return checkpoint.read(result.checkpoint).tensors


def count_steps(monkeypatch):
    steps, receive = threading.Semaphore(0), LocalGames.receive
    monkeypatch.setattr(LocalGames, "receive", lambda games: steps.release() or receive(games))
    return steps


def await_new_steps(steps, count):
    while steps.acquire(blocking=False):
        pass
    return all(steps.acquire(timeout=20) for _ in range(count))


def test_auto_pauses_for_its_compilation_in_short_waits(monkeypatch):
    expected = tensors(small_auto(600))
    steps, paused = count_steps(monkeypatch), threading.Semaphore(0)
    update, wait = Updater.update, loop.wait
    pauses, went_on = [], []

    def pause(futures, seconds):
        pauses.append(seconds)
        paused.release()
        return wait(futures, seconds)

    def slow_to_compile(updater, state, job, context):
        if context.step == 0:
            has_paused = all(paused.acquire(timeout=20) for _ in range(3))
            went_on.append(has_paused and await_new_steps(steps, 1))
        return update(updater, state, job, context)

    monkeypatch.setattr(Updater, "update", slow_to_compile)
    monkeypatch.setattr(loop, "wait", pause)
    np.testing.assert_equal(tensors(small_auto(600)), expected)
    assert went_on == [True]
    assert len(pauses) >= 3
    assert max(pauses) < 0.2


def with_critic_training(monkeypatch, before):
    """`before()` runs first whenever the critic learns in the background."""
    run_apart = ppo.run_apart

    def patched(run, steps, state, in_background):
        is_warm_up = threading.current_thread() is not threading.main_thread()

        def later(train):
            in_background(train if is_warm_up else lambda: before() or train())

        return run_apart(run, steps, state, later)

    monkeypatch.setattr(ppo, "run_apart", patched)


@pytest.mark.cpu
def test_the_game_goes_on_while_the_critic_of_ppo_learns(monkeypatch):
    config = small(2000, summary_freq=10**6, checkpoint_interval=10**6)
    expected, steps, went_on = tensors(config), count_steps(monkeypatch), []

    def hold_the_first():
        if not went_on:
            went_on.append(await_new_steps(steps, 2))

    with_critic_training(monkeypatch, hold_the_first)
    np.testing.assert_equal(tensors(config), expected)
    assert went_on == [True]


@pytest.mark.cpu
def test_a_critic_that_diverges_in_the_background_ends_the_run(monkeypatch):
    def diverge():
        raise NotFiniteError

    with_critic_training(monkeypatch, diverge)
    with np.testing.assert_raises_regex(tiltyard.TiltyardError, "has diverged"):
        tensors(small(20_000, summary_freq=50))


@pytest.mark.cpu
def test_a_run_is_saved_when_its_critic_crashes_in_the_background(monkeypatch):
    def crash():
        raise ZeroDivisionError

    with_critic_training(monkeypatch, crash)
    with np.testing.assert_raises(ZeroDivisionError):
        tensors(small(20_000))
    (saved,) = Path("results/ppo/Line").glob("Line-[0-9]*.safetensors")
    assert checkpoint.read(saved).tensors["adam.count"] > 0
