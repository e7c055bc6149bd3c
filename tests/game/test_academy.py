import random
import sys
from uuid import UUID

import numpy as np
import pytest

from tiltyard import TiltyardError
from tiltyard.config.run import EngineSettings
from tiltyard.core.games import GameQuit
from tiltyard.core.steps import Sampler
from tiltyard.game import Academy, Agent, Behavior, DecisionRequester
from tiltyard.game import academy as academy_module
from tiltyard.side_channels import SideChannel
from tiltyard.wire import channels
from tiltyard.wire.framing import frame

from support.agents import Diarist, rows


def test_each_phase_finishes_for_all_agents_before_the_next():
    diary, academy = [], Academy()
    academy.on_reset(lambda: diary.append("reset"))
    academy.on_pre_step(lambda step: diary.append(f"pre {step}"))
    after = academy.on_post_step(lambda: diary.append("post"))
    academy.add(Diarist(diary))
    academy.add(Diarist(diary))
    academy.step()
    academy.on_post_step.remove(after)
    academy.step()
    one_step = "observe 0, observe 1, decide 0, decide 1, act 0, act 1"
    assert ", ".join(diary) == (
        f"initialize 0, initialize 1, reset, begin 0, begin 1, pre 0, {one_step}, post, "
        f"pre 1, {one_step}"
    )
    academy.reset()
    academy.step()
    assert (academy.step_count, academy.total_step_count, academy.reset_count) == (1, 3, 2)


def test_an_agent_added_by_a_reset_handler_or_later_begins_once():
    diary, academy = [], Academy()
    academy.on_reset(lambda: academy.add(Diarist(diary)))
    academy.step()
    academy.add(Diarist(diary))
    assert [entry for entry in diary if "begin" in entry] == ["begin 0", "begin 1"]


def test_a_trainers_reset_carries_nothing_over(drive):
    behavior = Behavior("A", observations=1, stacks=2, continuous=1)
    driver = drive(lambda academy: academy.add(Diarist(behavior=behavior)))
    driver.step(5)
    driver.step(5)
    driver.made.add_reward(3)
    driver.made.diary.clear()
    report = driver.game.reset()
    assert driver.made.diary == ["begin 0", "observe 0"]
    assert (rows(report, "decisions"), report.terminals) == ([(0, 0, 0, False)], {})
    assert driver.made.cumulative_reward == 0
    with pytest.raises(TiltyardError, match="trainer decides when to reset"):
        driver.academy.reset()


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_a_fixed_rate_allows_for_work_stalls_and_the_time_scale(monkeypatch):
    monkeypatch.setattr(academy_module, "time", clock := Clock())
    academy = Academy()
    academy.on_pre_step(lambda step: clock.sleep(60 if step == 60 else 0.004))
    academy.run(rate=50, steps=50)
    assert clock.now == pytest.approx(1)
    academy.run(rate=50, steps=110)
    assert clock.now == pytest.approx(1 + 0.2 + 60 - 0.25 + 99 * 0.02)
    academy._deliver(channels.engine_frames(EngineSettings(time_scale=4)))
    clock.now = 0
    academy.run(rate=50, steps=100)
    assert clock.now == pytest.approx(0.5)


def test_parameters_are_drawn_by_their_samplers_and_seeds(drive):
    samplers = {
        "fixed": Sampler("constant", (2.5,)),
        "even": Sampler("uniform", (1, 3), 7),
        "twin": Sampler("uniform", (1, 3), 7),
        "bell": Sampler("gaussian", (10, 2), 1),
        "ranges": Sampler("multirangeuniform", (0, 1, 10, 13), 1),
    }
    driver = drive(lambda a: a.add(Diarist()), messages=channels.parameter_frames(samplers))
    parameters, heard = driver.academy.parameters, []
    draws = {key: np.array([parameters.get(key, 0) for _ in range(4000)]) for key in samplers}
    assert (parameters.keys(), parameters.get("absent", 9)) == (list(samplers), 9)
    assert set(draws["fixed"]) == {2.5}
    assert (draws["even"] == draws["twin"]).all()
    assert (draws["even"].min(), draws["even"].max()) == pytest.approx((1, 3), abs=0.01)
    assert (draws["bell"].mean(), draws["bell"].std()) == pytest.approx((10, 2), abs=0.1)
    assert np.histogram(draws["ranges"], [0, 1, 10, 13])[0] / 4000 == pytest.approx(
        [0.25, 0, 0.75], abs=0.03
    )
    parameters.on_change("fixed", heard.append)
    driver.game.deliver(channels.parameter_frames({"fixed": Sampler("constant", (4,))}))
    driver.step()
    assert heard == [2.5, 4]


def test_statistics_and_custom_channels_travel_with_a_step(drive):
    ours, theirs = SideChannel(UUID(int=1)), SideChannel(UUID(int=1))

    def make(academy):
        academy.add_side_channel(ours)  # after the first messages have arrived
        academy.add(Diarist())
        academy.stats.add("Hits", 2, "sum")
        ours.send(b"hello")

    driver = drive(make, messages=frame(ours.channel_id, b"early"))
    assert channels.ChannelRouter([theirs]).incoming(driver.report.messages) == [("Hits", 2, 2)]
    assert (ours.received, theirs.received) == ([b"early"], [b"hello"])
    assert driver.step().messages == b""


def test_without_a_trainer_messages_do_not_pile_up():
    academy, channel = Academy(), SideChannel(UUID(int=1))
    academy.add_side_channel(channel)
    academy.stats.add("Hits", 1)
    channel.send(b"x")
    academy.step()
    assert (academy.stats._frames, channel._outbox) == ([], [])


def test_the_trainers_seed_reaches_every_generator(drive):
    def make(academy):
        academy.add(Diarist())
        return academy.seed, academy.rng.random(), random.random(), np.random.random()  # noqa: NPY002

    first, again, other = (drive(make, seed=seed).made for seed in (5, 5, 6))
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))


def test_areas_fill_a_cube_and_follow_the_trainer(drive):
    assert Academy().areas() == [(0, 0, 0)]
    assert Academy().areas(5, separation=2) == [
        (0, 0, 0),
        (2, 0, 0),
        (0, 2, 0),
        (2, 2, 0),
        (0, 0, 2),
    ]
    for asked, made in [(1, 4), (27, 27)]:
        driver = drive(lambda a: [a.add(Diarist()) for _ in a.areas(4)], num_areas=asked)
        assert len(driver.made) == made
    assert driver.academy.areas()[-1] == (20, 20, 20)


def test_timers_nest():
    academy = Academy()

    @academy.on_post_step
    def physics():
        with academy.timers("physics"):
            pass

    academy.run(steps=3)
    assert academy.timers.counts == {"observe": 3, "act/physics": 3, "act": 3}
    assert academy.timers.seconds["act"] >= academy.timers.seconds["act/physics"]


def test_academies_are_independent_and_the_default_is_lazy(monkeypatch):
    monkeypatch.setattr(Academy, "_default", None)
    with Academy() as other:
        elsewhere, agent = other.add(Diarist()), Diarist()
        assert Academy._default is None
        agent.enable()
        with Academy.instance() as default:
            default.run(steps=2)
            assert (agent.academy, agent.id, agent.value, elsewhere.id, elsewhere.value) == (
                default,
                0,
                2,
                0,
                0,
            )
    assert (agent.enabled, default.running) == (False, False)
    with Academy.instance() as fresh:
        assert fresh is not default
    for use in (default.step, agent.enable):
        with pytest.raises(TiltyardError, match="closed"):
            use()


def test_with_no_trainer_the_game_says_so_once_and_plays_on(port, monkeypatch, caplog):
    monkeypatch.setattr(Academy, "_default", None)
    monkeypatch.setattr(sys, "argv", ["game.py", "--level", "2", "--mlagents-port", str(port)])
    with Academy.instance() as academy:
        agent = academy.add(Diarist())
        academy.run(steps=3)
        assert (academy.connected, academy.running, agent.value) == (False, True, 3)
    assert caplog.messages == [f"No trainer is listening on port {port}. Playing on without one."]


def test_stepping_from_inside_a_step_names_the_agent_and_can_be_survived():
    academy = Academy()
    academy.add(Diarist())
    culprit = academy.add(Diarist())
    culprit.on_action_received = lambda actions: academy.step()
    with pytest.raises(
        TiltyardError, match=r"Diarist 1 \(behavior 'A'\) steps .* request_decision"
    ):
        academy.step()
    del culprit.on_action_received
    academy.step()
    assert culprit.value == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a: a.add(Diarist(requester=None)), "without any agent asking"),
        (lambda a: a.run(), "The trainer steps this game"),
        (lambda a: a.add(Diarist), "not a complete Agent"),
        (lambda a: 1 / 0, r"ZeroDivisionError: division by zero\n  .*test_academy.py, line \d+"),
        (lambda a: a.stats.add("Hits", 1, "max"), "Use one of 'average'"),
    ],
)
def test_a_game_that_cannot_be_trained_says_why(drive, make, message):
    def play():
        driver = drive(make, timeout=0.3)
        while True:
            driver.step()

    with pytest.raises(TiltyardError, match=message):
        play()


def test_steps_without_a_record_are_played_through_and_closing_ends_the_game(drive):
    def make(academy):
        academy.add(Diarist(requester=DecisionRequester(10)))
        academy.on_post_step(lambda: academy.step_count == 15 and academy.close())

    driver = drive(make)
    assert rows(driver.step(1), "decisions") == [(0, 10, 0, False)]
    with pytest.raises(GameQuit):
        driver.step()


def test_an_agent_with_nobody_to_decide_is_warned_about_once(caplog):
    academy = Academy()
    for _ in range(2):
        academy.add(Agent(Behavior("Idle", continuous=1)))
    academy.run(steps=3)
    assert caplog.messages == [
        "Agent 0 (behavior 'Idle') has no trainer, model or heuristic. Its actions are zero."
    ]
