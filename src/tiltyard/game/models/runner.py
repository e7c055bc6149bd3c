"""Runs an exported model on onnxruntime: ours, or any of ML-Agents' since it first wrote ONNX."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tiltyard.core import inference
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec, BehaviorSpec
from tiltyard.core.steps import Actions, Ints, Observations, Steps
from tiltyard.game.models import model_file
from tiltyard.game.models.model_facts import NOT_OBSERVATIONS, action_spec, barracuda_inputs

Feed = dict[str, NDArray[Any]]
_RANDOM = ("RandomNormalLike", "RandomNormal", "RandomUniformLike", "RandomUniform", "Multinomial")


class ModelRunner:
    """Runs one model for all agents of one spec, and keeps the recurrent state of each by its id.

    `label` names the agent in errors, such as the one for a model that does not fit `spec`.
    """

    def __init__(
        self, path: Path, label: str, spec: BehaviorSpec, deterministic: bool, seed: int
    ) -> None:
        self._spec, self._deterministic = spec, deterministic
        self._rng = np.random.default_rng(seed)
        # By input, and then by agent: what the model's last run leaves for its next.
        self._recurrent: dict[str, dict[int, NDArray[Any]]] = {}
        try:
            model = model_file.load(path)
            self._seed_random_nodes(model)
            self._session = inference.session(model.SerializeToString())
        except AgentError:
            raise
        except OSError as error:
            raise AgentError(f"{label} cannot read its model {path}: {error.strerror}.") from error
        except Exception as error:  # onnxruntime's errors have no common base
            detail = "" if isinstance(error, DecodeError) else f" ({error})"
            raise AgentError(f"{label}: {path} is not a usable ONNX model{detail}.") from error
        self._inputs = {given.name: given.shape[1:] for given in self._session.get_inputs()}
        self._outputs = [output.name for output in self._session.get_outputs()]
        for name in self._inputs.keys() & {"recurrent_in", "prev_action"}:
            self._recurrent[name] = {}
        self._transposed = barracuda_inputs(model)
        if problem := self._mismatch():
            raise AgentError(
                f"The model {path} does not fit {label}, which has {spec}. {problem} Use a model "
                "trained with the same sensors, in the same order of names, and the same actions."
            )

    @property
    def has_memory(self) -> bool:
        return bool(self._recurrent)

    def decide(self, steps: Steps) -> Actions:
        """Returns [n, continuous] and [n, branches] for the n agents of `steps`."""
        agents = steps.agent.tolist()
        spec = self._spec.actions
        results = self._run(self._feed(steps.obs, steps.action_mask, agents))
        continuous = np.zeros((len(agents), 0), np.float32)
        discrete = np.zeros((len(agents), 0), np.int64)
        if spec.continuous:
            continuous = self._action_output(results, "continuous_actions")
        if spec.branches:
            discrete = self._action_output(results, "discrete_actions")
            if results["version_number"].item() == 2:  # it gives log-probabilities to draw from
                noise = 0 if self._deterministic else self._rng.gumbel(size=discrete.shape)
                scores = np.where(steps.action_mask, discrete + noise, -np.inf)
                discrete = np.stack([scores[:, a:b].argmax(axis=1) for a, b in spec.spans], axis=1)
        for name, by_agent in self._recurrent.items():
            rows = discrete if name == "prev_action" else results.get("recurrent_out", continuous)
            by_agent.update(zip(agents, rows, strict=True))
        return Actions(continuous, discrete)

    def forget(self, agents: Ints | None = None) -> None:
        """Clear the recurrent state of these agents, or of all, because their episodes are over."""
        for by_agent in self._recurrent.values():
            for agent in list(by_agent) if agents is None else agents.tolist():
                by_agent.pop(agent, None)

    def _action_output(self, results: Feed, name: str) -> NDArray[Any]:
        if self._deterministic and f"deterministic_{name}" in results:
            return results[f"deterministic_{name}"]
        return results[name if name in results else "action"]

    def _run(self, feed: Feed) -> Feed:
        return dict(zip(self._outputs, self._session.run(None, feed), strict=True))

    def _feed(self, obs: Observations, action_mask: NDArray[Any], agents: list[int]) -> Feed:
        feed = self._observations(obs) | {"action_masks": action_mask}
        for name in self._inputs.keys() & {"recurrent_in", "prev_action", "epsilon"}:
            feed[name] = np.zeros((len(agents), *self._inputs[name]))
        if "epsilon" in feed and not self._deterministic:
            self._rng.standard_normal(out=feed["epsilon"])
        for name, by_agent in self._recurrent.items():
            for row, agent in enumerate(agents):
                if agent in by_agent:
                    feed[name][row] = by_agent[agent]
        return {
            given.name: np.asarray(
                feed.get(given.name, np.ones([1] * len(given.shape))),  # a sequence_length of 1
                given.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32"),
            )
            for given in self._session.get_inputs()
        }

    def _observations(self, obs: Observations) -> Feed:
        """The observations, with the input names and the layouts that this model expects."""
        columns = [c / np.float32(255) if c.dtype == np.uint8 else c for c in obs]
        if any(name.startswith("obs_") for name in self._inputs):
            named = {f"obs_{i}": column for i, column in enumerate(columns)}
        else:
            images = [column for column in columns if column.ndim > 2]
            named = {f"visual_observation_{i}": image for i, image in enumerate(images)}
            if vectors := [column for column in columns if column.ndim == 2]:
                named["vector_observation"] = np.concatenate(vectors, axis=1)
        for name, column in named.items():
            n, *shape = column.shape
            if name in self._transposed and len(shape) == 2:
                named[name] = column.reshape(n, *shape[::-1]).transpose(0, 2, 1)
            elif name.startswith("visual") and len(shape) == 3 and shape != self._inputs.get(name):
                named[name] = column.transpose(0, 2, 3, 1)  # from TensorFlow
        return named

    def _mismatch(self) -> str | None:
        """Says why the model does not fit the spec, if it does not."""
        spec = self._spec
        if "version_number" not in self._outputs:
            return "It has no version_number, so it was not made for ML-Agents."
        obs = tuple(np.zeros((1, *sensor.shape), sensor.dtype) for sensor in spec.observations)
        offered = {name: list(c.shape[1:]) for name, c in self._observations(obs).items()}
        wanted = {name: s for name, s in self._inputs.items() if name not in NOT_OBSERVATIONS}
        if offered != wanted:
            return f"The model takes {wanted}, and the agent gives {offered}."
        masks = np.ones((1, *self._inputs.get("action_masks", [0])))
        try:
            results = self._run(self._feed(obs, masks, [0]))
        except Exception as error:
            return f"It fails to run: {error}"
        version = results["version_number"].item()
        if version not in (2, 3):
            return f"Its version_number is {version:g}, and only 2 and 3 are known."
        has = action_spec(lambda name: [int(n) for n in np.ravel(results.get(name, [])) if n])
        needs = spec.actions
        if version == 2 and needs.branches:  # only the total is stored
            needs = ActionSpec(needs.continuous, (needs.choices,))
        if has != needs:
            return f"The model has {has.continuous} continuous, and branches {list(has.branches)}."
        return None

    def _seed_random_nodes(self, model: onnx.ModelProto) -> None:
        """Seed the random nodes. With `deterministic`, replace those that old models act by."""
        is_old = not any(each.name.startswith("deterministic_") for each in model.graph.output)
        replaced = self._deterministic and is_old
        for node in model.graph.node:
            if node.op_type not in _RANDOM:
                continue
            if replaced and node.op_type == "Multinomial":
                node.CopyFrom(onnx.helper.make_node("ArgMax", node.input, node.output, axis=1))
            elif replaced and node.op_type == "RandomNormalLike":
                node.CopyFrom(onnx.helper.make_node("Sub", [node.input[0]] * 2, node.output))
            else:
                kept = [attribute for attribute in node.attribute if attribute.name != "seed"]
                seed = onnx.helper.make_attribute("seed", float(self._rng.integers(1, 2**24)))
                del node.attribute[:]
                node.attribute.extend([*kept, seed])
