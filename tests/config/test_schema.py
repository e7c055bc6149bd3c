"""The JSON Schema agrees with the reader."""

import jsonschema
import pytest
import yaml

from tiltyard.config import schema
from tiltyard.config.load import dump, load
from tiltyard.games import CONFIGS

from support import ROOT, SHARED, needs_shared


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft7Validator.check_schema(made := schema.json_schema())
    return jsonschema.Draft7Validator(made)


def test_the_reference_is_up_to_date():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert page == schema.reference(), "run: tiltyard schema --markdown -o docs/settings.md --force"


def test_our_files_are_valid_as_typed_and_as_written_out(validator):
    for path in {*CONFIGS.values(), ROOT / "examples/own_parts.yaml"}:
        validator.validate(yaml.safe_load(path.read_bytes()))
        validator.validate(yaml.safe_load(dump(load(path, {"stop_after": "2h", "eval_every": 9}))))


@needs_shared
def test_real_files_are_valid(validator):
    paths = list(SHARED.glob("corpus/configs/upstream_*.yaml"))
    assert len(paths) > 20
    for path in paths:
        validator.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "text",
    [
        "behaviours: {}",
        "behaviors: {A: {trainer_type: dqn}}",
        "behaviors: {A: {trainer_type: sac, hyperparameters: {num_epoch: 3}}}",
        "behaviors: {A: {hyperparameters: {lambd: 2}}}",
        "default_settings: {max_steps: many}",
        "default_settings: {reward_signals: {curiousity: {gamma: 0.9}}}",
        "environment_parameters: {a: {sampler_type: uniform, sampler_parameters: {mean: 1}}}",
        "evaluation: {episodes: 0}",
    ],
)
def test_mistakes_are_marked(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))
