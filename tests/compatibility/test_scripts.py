"""What scripts for ML-Agents import, besides the low-level API itself."""

import importlib
import multiprocessing
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto
from mlagents_envs.communicator_objects.space_type_pb2 import continuous

import tiltyard
from mlagents.trainers import demo_loader, learn
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import ActionType, AgentGroupSpec, BaseEnv, BatchedStepResult
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.tests.test_rpc_utils import proto_from_batched_step_result_and_action
from tiltyard import demos

from support import SCRIPT, SHARED, SUPPORT, free_ports, needs_shared, posix_only, small, write


def test_the_module_is_the_command():
    line = [sys.executable, "-m", "mlagents.trainers.learn", write(small(20)), "--env", "echo"]
    assert "Echo ended at step" in subprocess.check_output(line, text=True)
    assert subprocess.run(line, capture_output=True, check=False).returncode == 1  # it exists now


def test_a_script_changes_the_options_and_runs_them():
    options = learn.parse_command_line([write(small(20)), "--env", "echo", "--run-id", "a"])
    assert options.default_settings.hyperparameters.batch_size == 32
    options.default_settings.max_steps = 100
    options.checkpoint_settings.run_id = "b"
    assert options.as_dict()["checkpoint_settings"]["run_id"] == "b"
    learn.run_cli(options)
    assert 100 < tiltyard.train(run_id="b", resume=True).behaviors["Echo"].steps < 120
    options.default_settings.max_steps = "many"
    with pytest.raises(tiltyard.TiltyardError, match="max_steps"):
        learn.run_cli(options)


def test_the_earlier_homes_of_names():
    from gym_unity.envs import UnityToGymWrapper
    from mlagents_envs import exception, rpc_communicator
    from mlagents_envs.envs import unity_gym_env

    assert UnityToGymWrapper is unity_gym_env.UnityToGymWrapper
    assert rpc_communicator.UnityTimeOutException is exception.UnityTimeOutException


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from mlagents_envs.registry import default_registry", "downloads no players"),
        ("from mlagents_envs import registry", "downloads no players"),
        ("import mlagents.trainers.ppo.trainer", "tiltyard.train"),
        ("from mlagents.torch_utils import torch", "Import torch itself"),
        ("from mlagents.envs import UnityEnvironment", "Use mlagents_envs"),
        ("from gym_unity.envs.unity_env import UnityEnv", "UnityToGymWrapper"),
    ],
)
def test_any_other_module_says_what_to_use(statement, advice):
    with pytest.raises(ModuleNotFoundError, match=f"in Tiltyard.*{advice}"):
        exec(statement)


def test_other_packages_keep_pythons_message():
    with pytest.raises(ModuleNotFoundError, match=r"^No module named 'json.mlagents'$"):
        importlib.import_module("json.mlagents")


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_close_frees_the_port_while_a_forked_helper_lives():
    port = free_ports()
    env = UnityEnvironment(SCRIPT, base_port=port, additional_args=["host", "echo"])
    env.reset()
    assert env._env_specs == dict(env.behavior_specs) != {}
    assert env._side_channel_manager._side_channels_dict == {}
    helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True)
    helper.start()
    try:
        env.close()
        socket.create_server(("127.0.0.1", port)).close()
        assert helper.is_alive()
    finally:
        helper.kill()


class SpareAxes(BaseEnv):
    """A game of 0.15, with an axis too many in each column. It pays its action, for one move."""

    def __init__(self):
        self.pairs = []
        self.reset()

    def get_agent_groups(self):
        return ["Old"]

    def get_agent_group_spec(self, agent_group):
        return AgentGroupSpec([(2,)], ActionType.CONTINUOUS, 1)

    def get_step_result(self, agent_group):
        return self.result

    def reset(self):
        self.show(0.0, done=False)

    def set_actions(self, agent_group, action):
        self.action = action
        self.pairs += proto_from_batched_step_result_and_action(self.result, action)

    def step(self):
        was_done = self.result.done.item()
        self.show(0.0 if was_done else self.action.item(), done=not was_done)

    def show(self, reward, done):
        columns = (np.array([[value]]) for value in (reward, done, False, 7))
        self.result = BatchedStepResult([np.ones((1, 1, 2))], *columns, None)

    def set_action_for_agent(self, *_):
        raise NotImplementedError

    def close(self):
        pass


def test_a_base_env_with_spare_axes_trains():
    model = tiltyard.train(small(3000), env=SpareAxes, seed=1).model
    assert tiltyard.load(model, deterministic=True)([1, 1]) > 0.5  # untrained it is near 0


def test_a_game_of_0_15_records_a_demonstration():
    env = SpareAxes()
    for action in (0.25, 0, 0.5, 0):
        env.result.obs = [np.float32([[1, action]])]
        env.set_actions("Old", np.array([[action]]))
        env.step()
    brain = BrainParametersProto(
        vector_action_size=[1], vector_action_space_type=continuous, brain_name="Old"
    )
    demo_loader.write_demo("old.demo", DemonstrationMetaProto(), brain, env.pairs)
    demo = demos.read("old.demo")
    assert demo.continuous.ravel().tolist() == demo.observations[0][:, 1].tolist()
    assert (demo.rewards.tolist(), demo.done.tolist()) == ([0, 0.25, 0, 0.5], [0, 1, 0, 1])
    spec, pairs, count = demo_loader.load_demonstration(".")
    assert (spec.observation_shapes, pairs, count) == ([(2,)], env.pairs, 4)
    _, buffer = demo_loader.demo_to_buffer("old.demo", 2, spec)
    assert buffer[BufferKey.ENVIRONMENT_REWARDS] == [0.25, 0, 0, 0.5]  # the first is padded
    with pytest.raises(RuntimeError, match="was recorded with"):
        demo_loader.demo_to_buffer("old.demo", 1, AgentGroupSpec([(3,)], ActionType.CONTINUOUS, 1))


def test_the_loader_raises_what_scripts_catch(tmp_path):
    with pytest.raises(FileNotFoundError):
        demo_loader.load_demonstration("missing.demo")
    with pytest.raises(ValueError, match=r"not a \.demo file"):
        demo_loader.get_demo_files(tmp_path)
    (tmp_path / "a.demo").write_bytes(b"not a demonstration")
    with pytest.raises(RuntimeError, match="damaged"):
        demo_loader.load_demonstration("a.demo")


@needs_shared
def test_the_loader_gives_the_arrays_of_the_real_one(peer_python):
    names = ["Expert3DBall", "ExpertBasic", "push_button", "visual_hybrid_chw"]
    script = [SUPPORT / "through_demo_loader.py"]
    script += [SHARED / f"corpus/demos/{name}.demo" for name in names]
    ours, theirs = (
        subprocess.check_output([python, *script], text=True).splitlines()
        for python in (sys.executable, peer_python)
    )
    assert len(ours) >= 40
    assert ours == theirs
