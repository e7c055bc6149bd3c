"""The adapters' `render_mode`, and games that are given to them as objects."""

import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env

from tiltyard import TiltyardError
from tiltyard.adapters import GymnasiumEnv, GymnasiumVectorEnv, PettingZooEnv
from tiltyard.games import grid

from support.gym_games import Dial, Pair

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # their advice on names and bounds


def test_each_adapter_draws_the_game():
    with GymnasiumEnv(grid.make, render_mode="rgb_array") as env:
        check_env(env)
        _, info = env.reset(seed=1)
        first = env.render()
        env.step(info["action_mask"].argmax())
        assert (env.render() != first).any()
    vector = GymnasiumVectorEnv("grid", render_mode="rgb_array")
    zoo = PettingZooEnv("grid", render_mode="rgb_array")
    vector.reset(seed=1), zoo.reset(seed=1)
    np.testing.assert_equal([*vector.render(), zoo.render()], [first] * 9)
    vector.close(), zoo.close()


def test_human_opens_a_window_and_closes_it(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with GymnasiumEnv(Dial, render_mode="human") as env:
        env.reset(seed=1)
        env.step([0.0])
        assert env.render() is None
        assert pygame.display.get_surface().get_at((9, 9))[:3] == (5, 5, 5)
    assert pygame.display.get_surface() is None


def test_without_a_mode_nothing_is_drawn_and_a_wrong_one_is_refused():
    with GymnasiumEnv("grid") as env:
        assert env.render() is None
    with pytest.raises(TiltyardError, match="render_mode takes 'human', 'rgb_array'"):
        GymnasiumEnv("grid", render_mode="ansi")


def test_an_instance_outlives_the_restart_for_a_seed():
    dial = Dial()
    with GymnasiumEnv(dial) as env:
        assert env.reset(seed=4)[0] == env.reset(seed=4)[0] == dial.cue
        env.step([1.0])
    assert (dial.steps, dial.closed) == (1, False)
    zoo = PettingZooEnv(Pair)
    assert list(zoo.step(dict.fromkeys(zoo.agents, 1))[1].values()) == [1, 1]
    zoo.close()
