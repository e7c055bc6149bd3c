"""A run that is stopped and resumed is the run that it would have been."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint, saver, store
from tiltyard.core.games import GameQuit
from tiltyard.core.interrupts import Interrupts
from tiltyard.envs.local import LocalGames
from tiltyard.game.driven import DrivenGame
from tiltyard.training import train

from support import STORED, replay_as_saved_today, scalars, small, small_auto, snapshot
from support.games import Quiz, duels, many
from support.tasks import Echo

RUN = Path("results/ppo")
NORMALIZED = {"normalize": True}
SELF_PLAY = {"save_steps": 100, "swap_steps": 70, "team_change": 300, "window": 3}
OWN = {"network_settings": {"hidden_units": 4, "num_layers": 1}}


class Lives:
    """Plays each (seed, exchanges) as a game that has just been started, and then quits."""

    count = 1

    def __init__(self, make, lives):
        self.make, self.lives, self.game, self.left = make, list(lives), None, 0

    def receive(self):
        if not self.left:
            if not self.lives:
                raise GameQuit
            self.close()
            seed, self.left = self.lives.pop(0)
            self.game = LocalGames(DrivenGame(self.make, seed))
        self.left -= 1
        return self.game.receive()

    def send(self, game, actions):
        self.game.send(game, actions)

    def configure(self, parameters, reset):
        if self.game:
            self.game.configure(parameters, reset)

    def close(self):
        if self.game:
            self.game.close()


@pytest.fixture
def live(monkeypatch):
    def run(config, make, *lives, **flags):
        monkeypatch.setattr(train, "open_games", lambda *_: Lives(make, lives))
        (result,) = tiltyard.train(config, seed=1, **flags).behaviors.values()
        return result

    return run


def lessons(behavior):
    criteria = {"behavior": behavior, "threshold": -100, "min_lesson_length": 200}
    plan = [{"name": str(i), "value": i, "completion_criteria": criteria} for i in range(9)]
    return {"environment_parameters": {"level": {"curriculum": [*plan, {"name": "z", "value": 9}]}}}


def state(path):
    stored = checkpoint.read(path)
    progress = stored.header["progress"]
    del progress["shared"]["serial"]
    return stored.step, stored.tensors, progress


@pytest.mark.parametrize(
    ("make", "config"),
    [
        (duels(), small(10**6, network=NORMALIZED, reward_signals={"extrinsic": {}, "rnd": OWN})),
        (duels(), small(10**6, trainer_type="poca", self_play=SELF_PLAY)),
        (
            duels(),
            small(
                10**6,
                {"save_replay_buffer": True, "steps_per_update": 8},
                NORMALIZED,
                trainer_type="sac",
                self_play=SELF_PLAY,
            ),
        ),
        (many(Quiz, continuous=1, branches=1, name="Duel"), small_auto(10**6, threaded=False)),
    ],
    ids=["ppo", "poca", "sac", "auto"],
)
def test_stopping_makes_no_difference_to_a_single_bit(live, make, config):
    """Against a run whose game only restarts there. PPO and POCA have just made an update."""
    config, stop = config | lessons("Duel"), 37 if "self_play" in str(config) else 19
    whole = live(config, make, (1, stop), (2, 30), run_id="whole")
    half = state(live(config, make, (1, stop)).checkpoint)
    resumed = state(live(config, make, (2, 30), resume=True).checkpoint)
    np.testing.assert_equal(resumed, state(whole.checkpoint))
    assert resumed[1]["adam.count"] > half[1]["adam.count"] > 0
    levels = [each[2]["shared"]["curriculum"]["lessons"]["level"] for each in (half, resumed)]
    assert 0 < levels[0] < levels[1]


@pytest.mark.learning
@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac", "auto"])
@pytest.mark.lengthy
def test_the_reward_does_not_dip(local, trainer):
    env = local(lambda seed: Echo(seed, continuous=1, branches=1))
    steps = {"sac": 6000, "auto": 2000}.get(trainer, 12_000)
    config = small(steps, {"init_entcoef": 0.1} if trainer == "sac" else {}, trainer_type=trainer)
    config = small_auto(steps) if trainer == "auto" else config
    config["default_settings"]["summary_freq"] = 500
    tiltyard.train(config, env=env, seed=1)
    tiltyard.train(config, env=env, seed=2, resume=True, max_steps=steps + 1500)
    rewards = dict(scalars(RUN / "Task")["Environment/Cumulative Reward"])
    assert rewards[500] < rewards[steps] - 0.1
    assert min(rewards[steps + later] for later in (500, 1000, 1500)) > rewards[steps] - 0.07


@pytest.fixture
def run(local):
    env, usual = local(lambda seed: Echo(seed, continuous=1)), small(480, checkpoint_interval=320)
    return lambda config=usual, **flags: tiltyard.train(config, env=env, **flags).behaviors["Task"]


def flipped(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    "damage",
    [lambda d: b"", lambda d: d[:-9], flipped(-1), lambda d: d.replace(b": 496,", b": 497,")],
    ids=["empty", "short", "a weight", "the step"],
)
def test_past_a_damaged_checkpoint_the_one_before_is_resumed(run, capsys, damage):
    newest, earlier = run().checkpoint, RUN / "Task/Task-320.safetensors"
    whole = earlier.read_bytes()
    for path in (newest, earlier):
        path.write_bytes(damage(path.read_bytes().replace(b": 320,", b": 496,")))
    before = snapshot(RUN)
    with pytest.raises(TiltyardError, match=r"Task-320\.safetensors is damaged.*no earlier one"):
        run(resume=True)
    assert snapshot(RUN) == before

    earlier.write_bytes(whole)
    capsys.readouterr()
    assert run(resume=True).steps == 496
    said = capsys.readouterr().out
    assert "Task-496.safetensors is damaged, or is not a Tiltyard checkpoint. Going back" in said
    assert f"Resuming from {earlier}" in said
    assert Path(f"{newest}.damaged").read_bytes() == before[newest]


@pytest.mark.parametrize(("status", "lesson"), [("lost", 2), ("damaged", 2), ("edited", 7)])
def test_the_lesson_is_the_checkpoints_unless_the_status_was_edited(run, capsys, status, lesson):
    run(config := small(480) | lessons("Task"))
    path = RUN / "run_logs/training_status.json"
    edited = json.loads(path.read_text()) | {"level": {"lesson_num": 7}}
    path.unlink() if status == "lost" else path.write_text(json.dumps(edited)[status != "edited" :])
    capsys.readouterr()
    run(config, resume=True)
    assert f"'level' is in lesson '{lesson}'" in capsys.readouterr().out


def test_a_checkpoint_that_lacks_a_generator_is_damaged(run):
    stored = checkpoint.read(run().checkpoint)
    del stored.header["progress"]["chance"]["sampling"]
    described = {key: stored.header[key] for key in ("settings", "progress")}
    checkpoint.write(stored.path, stored.tensors, stored.step, described)
    with pytest.raises(TiltyardError, match="is damaged"):
        checkpoint.read(stored.path)


def test_steps_are_counted_past_2_to_the_31(run):
    first, start = checkpoint.read(run().checkpoint), 2**31 - 208
    described = {key: first.header[key] for key in ("settings", "progress")}
    checkpoint.write(RUN / f"Task/Task-{start}.safetensors", first.tensors, start, described)
    last = run(small(2**31 + 400, summary_freq=256, checkpoint_interval=2**31), resume=True)
    assert last.checkpoint.name == f"Task-{2**31 + 416}.safetensors"
    assert checkpoint.read(RUN / f"Task/Task-{2**31}.safetensors").step == 2**31
    logged = scalars(RUN / "Task")["Policy/Learning Rate"]
    assert max(logged)[0] == 2**31 + 256
    assert 0 < max(logged)[1] < 1e-8  # at the end of its schedule


def test_the_game_goes_on_during_a_save_which_has_the_moment_it_was_asked_at(run, monkeypatch):
    config = small_auto(400, checkpoint_interval=160)
    run(config, seed=1, run_id="quick")
    played_on, write, close = threading.Event(), store.CheckpointStore.save, saver.Saver.close
    monkeypatch.setattr(
        store.CheckpointStore, "save", lambda *a, **k: played_on.wait(60) and write(*a, **k)
    )
    monkeypatch.setattr(saver.Saver, "close", lambda self: played_on.set() or close(self))
    run(config, seed=1)
    name = "Task/Task-160.safetensors"
    np.testing.assert_equal(state(RUN / name), state(Path("results/quick", name)))


def test_a_console_that_closes_is_held_until_the_run_is_saved(local, monkeypatch):
    """The handler is called as Windows calls it: on another thread, after which it kills."""
    interrupts, found = Interrupts(), []
    monkeypatch.setattr(train, "Interrupts", lambda: interrupts)

    def close_the_console():
        interrupts.on_console_event(2)
        found.extend(path.name for path in RUN.glob("*.onnx"))

    closing = threading.Thread(target=close_the_console)

    class Closing(Echo):
        steps_left = 10

        def step(self, actions):
            self.steps_left -= 1
            if not self.steps_left:
                closing.start()
            return super().step(actions)

    env = local(lambda seed: Closing(seed, continuous=1))
    assert tiltyard.train(small(10**9), env=env).ended_by == "interrupted"
    closing.join()
    assert sorted(found) == ["Task-best.onnx", "Task.onnx"]


def test_a_run_folder_of_format_2_resumes_whole(live, capsys):
    """Never rewrite this fixture. A new format gets a new one beside it."""
    shutil.copytree(STORED / "format-2", RUN)
    *_, path = sorted(RUN.glob("Duel/*.safetensors"))
    (step, tensors, progress), replay = state(path), path.with_name("last_replay_buffer.npz")
    rows, config = replay_as_saved_today(replay), RUN / "configuration.yaml"
    (RUN / "Duel.onnx").unlink()
    same = live(config, duels(), (1, 1), resume=True)
    assert same.model.is_file()
    again = state(same.checkpoint)
    for key in ("episodes", "curve", "rewards"):  # optional ones, which this fixture lacks
        del again[2][key]
    assert again[2]["self_play"].pop("results") == []  # only `auto` keeps them
    for each in (progress, again[2]):
        del each["chance"]["acting"], each["self_play"]["opponent_steps"]  # one decision later
    np.testing.assert_equal(again, (step, tensors, progress))
    np.testing.assert_equal(dict(np.load(replay)), rows)
    assert {name.partition(".")[0] for name in tensors} >= {"seen", "self_play", "target"}
    assert "'level' is in lesson '2'" in capsys.readouterr().out

    more = live(config, duels(), (2, 20), resume=True, max_steps=10**6)
    assert safetensors.numpy.load_file(more.checkpoint)["adam.count"] > tensors["adam.count"]
