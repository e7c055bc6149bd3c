"""A user's encoder and reward signal."""

import shutil
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from score_games import Model, score

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.cli.main import main
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.game.driven import DrivenGame
from tiltyard.game.models import model_facts
from tiltyard.nets.export import export
from tiltyard.nets.graph import Graph
from tiltyard.nets.tracing import translate

from support import ROOT, scalars, small, small_auto, write
from support.games import Quiz, many

KEY = jax.random.key(0)
PARTS = """
import pathlib, equinox as eqx, jax.numpy as jnp
pathlib.Path("loaded").touch()

class Part(eqx.Module):
    def __init__(self, *shapes, key): pass

class Agreeing(Part):
    def reward(self, obs, action, next_obs): return action[0] * obs[0][0]

class Sorted(Part):
    def __call__(self, x): return jnp.sort(x)

class Faulty(Part):
    def __call__(self, x): return x.reshape(5)
    def reward(self, obs, action, next_obs): return obs[0]

class Dense(eqx.nn.Linear):
    def __init__(self, shape, *, key, width): super().__init__(shape[-1], width, key=key)
    def __call__(self, x): return jnp.tanh(x @ self.weight.T + self.bias)
"""


@pytest.fixture
def train(local):
    def run(config, game=None, **flags):
        Path("parts.py").write_text(PARTS)
        env = local(lambda seed: DrivenGame(game or many(Quiz, continuous=1), seed))
        (result,) = tiltyard.train(write(config), env=env, seed=1, **flags).behaviors.values()
        return result

    return run


def attention(x):
    return jax.nn.softmax(x @ x.T) @ x


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((4, 9), lambda: eqx.nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2, key=KEY)),
        ((2, 7, 6), lambda: eqx.nn.Conv2d(2, 3, (3, 2), dilation=2, key=KEY)),
        ((5,), lambda: eqx.nn.MLP(5, 3, 8, 1, jax.nn.gelu, jax.nn.relu, key=KEY)),
        ((5,), lambda: eqx.nn.LayerNorm(5)),
        ((3, 4), lambda: attention),
        ((3, 4), lambda: lambda x: jnp.concatenate([x.max(0), x.mean(1), x[::-1, 1], x[2]])),
        ((6,), lambda: lambda x: jax.nn.elu(x) * jax.nn.leaky_relu(x) / (1 + abs(x.sum()))),
        ((6,), lambda: lambda x: jnp.split(x, 2)[1] * (x[jnp.array([4, 0, 4])] >= 0)),
        ((6,), lambda: lambda x: jnp.stack([x.clip(-1, 1), jnp.square(x)]).T - x[:, None]),
    ],
)
def test_the_onnx_form_gives_what_jax_does(shape, make):
    module, graph = make(), Graph()
    x = np.random.default_rng(0).standard_normal((7, *shape), np.float32)
    expected = jax.jit(lambda x: jax.vmap(module)(x))(x)
    y = translate(lambda x: module(x), shape, graph, graph.input("x", shape))
    graph.output("y", graph.op("Identity", y), ["batch", *expected.shape[1:]])
    (got,) = onnxruntime.InferenceSession(graph.model().SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("release", [(2, 0, 1), None], ids=["barracuda", "sentis"])
def test_an_encoder_of_entities_is_laid_out_for_either_engine(release):
    Path("parts.py").write_text(PARTS)
    spec = BehaviorSpec((ObservationSpec((3, 2), "Foes"),), ActionSpec(1), release)
    network = {"encoders": {"Foes": {"use": "parts.py:Dense", "options": {"width": 4}}}}
    settings = BehaviorSettings.model_validate({"network_settings": network})
    weights = checkpoint.actor_weights(None, spec, settings, np.random.default_rng(0))
    Path("m.onnx").write_bytes(export(*weights, spec))  # which compares it with the live actor
    assert model_facts.read(Path("m.onnx")).for_barracuda == bool(release)


@pytest.mark.lengthy
def test_the_example_trains_resumes_and_exports():
    for path in ROOT.glob("examples/own_parts.*"):
        shutil.copy(path, ".")
    flags = {"env": "food", "seed": 1}
    first = tiltyard.train("own_parts.yaml", max_steps=2600, **flags).behaviors["Food"]
    second = tiltyard.train("own_parts.yaml", max_steps=15_000, resume=True, **flags)
    before, after = (
        checkpoint.read(r.checkpoint).tensors for r in (first, second.behaviors["Food"])
    )
    convolution = "networks.actor.body.encoder.own.0.own.weights.convolution.weight"
    for name in [convolution, "signals.surprise.model.networks.weights.model.layers.0.weight"]:
        assert 0 < np.abs(after[name] - before[name]).mean() < np.abs(before[name]).mean() / 2
    assert {"Losses/Surprise Loss", "Policy/Surprise Reward"} <= {*scalars("results/ppo/Food")}
    assert main(["export", str(first.checkpoint), "-o=m.onnx", "--config=own_parts.yaml"]) == 0
    assert Path("m.onnx").read_bytes() == first.checkpoint.with_suffix(".onnx").read_bytes()


@pytest.mark.learning
def test_a_signal_teaches_what_the_game_does_not_pay_for(train):
    game, scores = many(Quiz, continuous=1), []
    for strength in (1, 0):
        signals = {"agreeing": {"use": "parts.py:Agreeing", "strength": strength, "gamma": 0}}
        model = train(small(4000, reward_signals=signals), game, force=True).model
        scores.append(score(game, Model(model)))
    assert scores[0] > 0.9
    assert scores[1] < 0.7


@pytest.mark.learning
@pytest.mark.lengthy
def test_an_encoder_is_learned_through_by_auto_too(train):
    game, dense = many(Quiz, branches=1), {"use": "parts.py:Dense", "options": {"width": 4}}
    result = train(small_auto(800, network={"encoders": {"Vector*": dense}}), game)
    assert score(game, Model(result.model)) > 0.9
    assert score(many(Quiz, branches=1, blind=True), Model(result.model)) < 0.7


def test_a_checkpoint_alone_loads_no_code(train, capsys, monkeypatch):
    dense = {"use": "parts.py:Dense", "options": {"width": 4}}
    saved = str(train(small(20, network={"encoders": {"*": dense}})).checkpoint.absolute())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(tiltyard.TiltyardError, match="does not fit"):
        train(small_auto(init_path=saved))
    assert main(["export", saved, "-o", "m.onnx"]) == main(["eval", saved, "--env=line"]) == 1
    assert "Code is loaded only if you name it" in capsys.readouterr().err
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"encoders": {"Rays": {"use": "parts.py:Sorted"}}}}, "its sensors are 'Vec"),
        ({"network": {"encoders": {"*": {"use": "parts.py:Sorted"}}}}, "exported: .* `sort`"),
        ({"network": {"encoders": {"*": {"use": "parts.py:Faulty"}}}}, r"parts.py, line 15"),
        ({"network": {"encoders": {"*": {"use": "parts.py:Dense"}}}}, "Dense raised TypeError"),
        ({"network": {"encoders": {"*": {"use": "parts.py:Rays"}}}}, "no class 'Rays'"),
        ({"network": {"encoders": {"*": {"use": "parts"}}}}, "line .*file.py:Class"),
        ({"reward_signals": {"x": {"use": "parts.py:Faulty"}}}, "returns one number"),
        ({"reward_signals": {"curiousity": {}}}, "Did you mean 'curiosity'"),
    ],
)
def test_a_mistake_shows_at_the_start(train, settings, message):
    with pytest.raises(tiltyard.TiltyardError, match=message):
        train(small(**settings))
    assert not Path("results").exists()
