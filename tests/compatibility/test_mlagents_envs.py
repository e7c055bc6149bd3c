"""The low-level API, in the spellings of each generation."""

import pickle
import socket
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest

import tiltyard
from mlagents_envs import exception, timers
from mlagents_envs.base_env import ActionTuple, ActionType, BehaviorSpec
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.envs.unity_aec_env import UnityAECEnv
from mlagents_envs.envs.unity_gym_env import UnityGymException, UnityToGymWrapper
from mlagents_envs.envs.unity_parallel_env import UnityParallelEnv
from mlagents_envs.side_channel import IncomingMessage, OutgoingMessage
from mlagents_envs.side_channel.float_properties_channel import FloatPropertiesChannel
from mlagents_envs.side_channel.raw_bytes_channel import RawBytesChannel
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod, StatsSideChannel
from tiltyard.core.steps import Aggregation, Stat
from tiltyard.wire import channels
from tiltyard.wire.framing import Writer, frame

from support import ISOLATED, SCRIPT, SHARED, SUPPORT, free_ports, needs_shared, posix_only, small
from support.client import agent, brain, walk


@pytest.fixture
def connect(editor, port):
    """Call it with a scene, to get the game and an environment that is connected to it."""
    opened = []

    def both(scene, package="3.0.0", **options):
        game = editor(scene, package=package)
        opened.append(UnityEnvironment(base_port=port, **options))
        return game, opened[-1]

    yield both
    for env in opened:
        env._close()


@needs_shared
@posix_only
@pytest.mark.parametrize(
    "player",
    [
        [SHARED / "tools/probe", "--task", "corridor", "--split-done", "--teams", "2"],
        [SHARED / "tools/probe", "--task", "pixels", "--agents", "3"],
        [SCRIPT, "host", "escape"],
        [SCRIPT, "host", "sorter"],
    ],
    ids=["masks", "images", "groups", "buffers"],
)
def test_one_script_gives_identical_arrays_here_and_under_the_real_package(peer_python, player):
    script = [SUPPORT / "through_mlagents_envs.py", str(free_ports()), *player]
    ours, theirs = (
        subprocess.check_output([*ISOLATED, p, *script], text=True)
        for p in (sys.executable, peer_python)
    )
    assert len(ours.splitlines()) > 900
    assert ours.splitlines() == theirs.splitlines()


MESSAGES = {
    "agent_action": "AgentActionProto",
    "agent_info": "AgentInfoProto",
    "agent_info_action_pair": "AgentInfoActionPairProto",
    "brain_parameters": "ActionSpecProto BrainParametersProto",
    "capabilities": "UnityRLCapabilitiesProto",
    "custom_reset_parameters": "CustomResetParametersProto",
    "demonstration_meta": "DemonstrationMetaProto",
    "engine_configuration": "EngineConfigurationProto",
    "header": "HeaderProto",
    "observation": "ObservationProto",
    "training_analytics": "TrainingEnvironmentInitialized TrainingBehaviorInitialized",
    "unity_input": "UnityInputProto",
    "unity_message": "UnityMessageProto",
    "unity_output": "UnityOutputProto",
    "unity_rl_initialization_input": "UnityRLInitializationInputProto",
    "unity_rl_initialization_output": "UnityRLInitializationOutputProto",
    "unity_rl_input": "UnityRLInputProto",
    "unity_rl_output": "UnityRLOutputProto",
}


def test_the_message_classes_are_those_of_the_real_package(peer_python):
    script = """if True:
        import importlib, sys
        def show(message):
            for f in sorted(message.fields, key=lambda f: f.number):
                kind, oneof = f.message_type or f.enum_type, f.containing_oneof
                print(f.full_name, f.number, f.type, f.default_value == [], kind and kind.full_name, oneof and oneof.name)
            for nested in sorted(message.nested_types, key=lambda m: m.name):
                show(nested)
        for place in sys.argv[1:]:
            module, name = place.split(":")
            found = getattr(importlib.import_module(f"mlagents_envs.communicator_objects.{module}_pb2"), name)
            print(found) if isinstance(found, int) else show(found.DESCRIPTOR)
    """  # noqa: E501
    names = [f"{module}:{name}" for module, own in MESSAGES.items() for name in own.split()]
    names += [
        "command:RESET",
        "observation:PNG",
        "observation:GOAL_SIGNAL",
        "space_type:continuous",
    ]
    ours, theirs = (
        subprocess.check_output([p, "-c", script, *names], text=True)
        for p in (sys.executable, peer_python)
    )
    assert ours.count("\n") > 90
    assert ours.splitlines() == theirs.splitlines()


@needs_shared
@posix_only
def test_a_player_built_on_the_message_classes_runs_on_ours_and_no_jax_loads(monkeypatch):
    monkeypatch.setenv("PROBE_PYTHON", sys.executable)
    script = [SUPPORT / "through_mlagents_envs.py", str(free_ports()), SHARED / "tools/probe"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *script], capture_output=True, text=True, check=True
    )
    assert "Ball?team=0 69 obs [('float32', (12, 8)" in done.stdout
    assert " jax" not in done.stderr


def old_scene(seen):
    pixels = {"shape": [2, 1, 3], "float_data": {"data": range(6)}}

    def scene(client):
        records = [
            {"id": 1, "done": True, "max_step_reached": True, "reward": 2, "observations": [pixels]}
        ]
        records += [
            {"id": i, "observations": [pixels], "action_mask": [0, 1, 0, 0, 0]} for i in (2, 3)
        ]
        while True:
            actions = client.step({"Old": records}, [brain("Old", branches=[2, 3])])
            seen.append([list(action.discrete_actions) for action in actions["Old"]])

    return scene


def test_the_spellings_of_0_14_to_0_18(connect):
    seen = []
    _, env = connect(old_scene(seen), package="1.0.8")
    env.reset()
    spec = env.get_behavior_spec(*env.get_behavior_names())
    assert spec == env.get_agent_group_spec(*env.get_agent_groups())
    assert (spec.observation_shapes, spec.action_type, spec.action_shape) == (
        [(2, 1, 3)],
        ActionType.DISCRETE,
        (2, 3),
    )
    assert (spec.is_action_continuous(), spec.action_size, spec.create_empty_action(4).shape) == (
        False,
        2,
        (4, 2),
    )
    decisions, terminals = env.get_steps("Old")
    assert (decisions.obs[0][0].ravel().tolist(), terminals.max_step.tolist()) == (
        [0, 1, 2, 3, 4, 5],
        [True],
    )
    env.set_actions("Old", np.array([[0.0, 1], [0, 2]]))
    env.set_action_for_agent("Old", 2, np.array([1, 1]))
    env.step()
    result = env.get_step_result("Old")
    assert (result.n_agents(), result.done.tolist()) == (3, [True, False, False])
    assert result.get_agent_step_result(1)[1:5] == (2, True, True, 1)
    assert result.action_mask[0].tolist() == [[False, False], [False, True], [False, True]]
    env.set_actions("Old", np.array([[1, 1], [0, 2], [1, 0]]))
    env.step()
    env.step()
    assert seen == [[[1, 1], [0, 2]], [[0, 2], [1, 0]], [[0, 0], [0, 0]]]
    old = BehaviorSpec([(3,)], ActionType.CONTINUOUS, action_shape=2)
    assert pickle.loads(pickle.dumps(old)) == old


def test_each_mistake_raises_its_exception(connect, port):
    game, env = connect(lambda client: (walk(client, 2), client.quit()))
    with pytest.raises(exception.UnityWorkerInUseException):
        UnityEnvironment(base_port=port)
    env.step()
    for mistake, kind in [
        (lambda: env.get_steps("Run"), exception.UnityActionException),
        (
            lambda: env.set_actions("Walk?team=0", ActionTuple(np.zeros((3, 1)))),
            exception.UnityActionException,
        ),
        (
            lambda: env.set_action_for_agent("Walk?team=0", 9, ActionTuple(np.zeros((1, 1)))),
            IndexError,
        ),
        (lambda: env.get_steps("Walk?team=0")[0][9], KeyError),
        (lambda: (env.step(), env.step()), exception.UnityCommunicatorStoppedException),
        (lambda: (env.close(), env.close()), exception.UnityEnvironmentException),
        (lambda: UnityEnvironment("absent"), exception.UnityEnvironmentException),
        (lambda: UnityEnvironment(base_port=port, timeout_wait=0), exception.UnityTimeOutException),
    ]:
        with pytest.raises(kind):
            mistake()
    game.join()
    socket.create_server(("127.0.0.1", port)).close()


def test_side_channels_carry_messages_both_ways(connect):
    raw, properties, stats = RawBytesChannel(uuid4()), FloatPropertiesChannel(), StatsSideChannel()
    sent = frame(raw.channel_id, b"hi") + channels.stat_frame(Stat("a", 2, Aggregation.SUM))
    sent += frame(properties.channel_id, bytes(Writer().string("theirs").float32(3)))
    game, env = connect(
        lambda c: walk(c, side_channel=sent), side_channels=[raw, properties, stats]
    )
    message = OutgoingMessage()
    message.write_bool(True)
    message.write_float32_list([1, 2])
    message.write_string("text")
    raw.send_raw_data(message.buffer)
    properties.set_property("ours", 1)
    env.reset()
    assert raw.get_and_clear_received_messages() == [b"hi"]
    assert properties.get_property_dict_copy() == {"ours": 1, "theirs": 3}
    assert stats.get_and_reset_stats() == {"a": [(2, StatsAggregationMethod.SUM)]}
    got = IncomingMessage(game.frames[0][1])
    assert (got.read_bool(), got.read_float32_list(), got.read_string(), got.read_int32(7)) == (
        True,
        [1, 2],
        "text",
        7,
    )


def test_the_gym_wrapper_follows_one_agent(connect):
    seen, eye = [], {"shape": [1, 2, 2], "float_data": {"data": [0.5] * 4}}

    def scene(client):
        for step in range(99):
            record = agent(0, [step], reward=step, done=step == 3)
            record["observations"].append(eye)
            seen.append(client.step({"One": [record]}, [brain("One", branches=[2, 3])]))

    env = UnityToGymWrapper(
        connect(scene)[1], uint8_visual=True, flatten_branched=True, allow_multiple_obs=True
    )
    assert env.action_space.n == 6
    obs, reward, done, _ = env.step(5)
    assert env.observation_space.contains(obs)
    assert (obs[0].ravel().tolist(), obs[1], reward, done) == ([127] * 4, 2, 2, False)
    assert list(seen[-1]["One"][0].discrete_actions) == [1, 2]
    assert env.step(0)[2]
    with pytest.raises(UnityGymException, match="Call reset"):
        env.step(0)


def test_the_pettingzoo_wrappers(connect):
    seen = []
    unity = connect(old_scene(seen))[1]
    aec = UnityAECEnv(unity)
    for name in aec.agent_iter(3):
        obs, reward, done, info = aec.last()
        assert (done, reward, info.get("interrupted")) == (
            (True, 2, True) if name.endswith("1") else (False, 0, None)
        )
        assert done or obs["action_mask"][0].tolist() == [False, True]
        aec.step(None if done else [0, int(name[-1]) - 1])
    parallel = UnityParallelEnv(unity)
    _, rewards, dones, _ = parallel.step({"Old?agent_id=3": np.array([1, 1])})
    assert (parallel.agents, sum(rewards.values()), sum(dones.values())) == (
        ["Old?agent_id=2", "Old?agent_id=3"],
        2,
        1,
    )
    assert seen == [[[0, 1], [0, 2]], [[0, 0], [1, 1]]]
    with pytest.raises(Exception, match="not in the space"):
        parallel.step({"Old?agent_id=3": [5, 5]})


def one_move_scene(seen):
    """Its agent ends each episode with a reward of 2, and at once begins the next with 0.5."""

    def scene(client):
        records = [agent(0, [0])]
        while True:
            actions = client.step({"One": records}, [brain("One", branches=[3])])
            seen.extend(action.discrete_actions[0] for action in (actions or {}).get("One", ()))
            records = [agent(0, [9], reward=2, done=True), agent(0, [1], reward=0.5)]

    return scene


def test_the_parallel_wrapper_shows_an_end_that_a_decision_follows(connect):
    seen, name = [], "One?agent_id=0"
    env = UnityParallelEnv(connect(one_move_scene(seen))[1])
    for action, reward in [(1, 2), (2, 2.5)]:
        obs, rewards, dones, infos = env.step({name: action})
        assert (rewards, dones, env.agents) == ({name: reward}, {name: True}, [name])
        assert (obs[name]["observation"], infos[name]["final_observation"]) == ([1], 9)
    assert seen == [1, 2]
    assert env.reset()[name]["observation"] == [1]
    assert env.dones == {name: False}


def test_the_aec_wrapper_gives_an_end_and_the_next_decision_a_turn_each(connect):
    seen, turns = [], []
    env = UnityAECEnv(connect(one_move_scene(seen))[1])
    for _ in env.agent_iter(5):
        _, reward, done, _ = env.last()
        turns.append((reward, done))
        env.step(None if done else 2)
    assert turns == [(0, False), (2, True), (0.5, False), (2, True), (0.5, False)]
    assert seen == [2, 2, 2]


def test_timers_nest_and_gauges_keep_their_range():
    timers.reset_timers()

    @timers.timed
    def work(value):
        timers.set_gauge("size", value)

    with timers.hierarchical_timer("outer"):
        work(3), work(1), work(2)
    tree = timers.get_timer_tree()
    (inner,) = tree["children"]["outer"]["children"].values()
    assert (inner["count"], tree["gauges"]["size"]) == (
        3,
        {"value": 2, "min": 1, "max": 3, "count": 3},
    )


OWN_ENV = """
import numpy as np
from mlagents_envs.base_env import *

class Cue(BaseEnv):
    def __init__(self, seed=0):
        self.rng, self.ids = np.random.default_rng(seed), np.arange(8)
    def reset(self):
        self.cue, self.reward = self.rng.choice([-1.0, 1.0], (8, 1)), np.zeros(8)
    def step(self):
        reward = (self.action[-8:, 0] > 0) == (self.cue[:, 0] > 0)
        self.reset()
        self.reward = reward * 1.0
    def close(self): pass
    def set_action_for_agent(self, *arguments): raise NotImplementedError
{}
def make(seed):
    return Cue(seed)
"""
GENERATIONS = {
    "1.1": """
    behavior_specs = {"Cue": BehaviorSpec(
        [ObservationSpec((1,), (DimensionProperty.NONE,), ObservationType.DEFAULT, "cue")],
        ActionSpec.create_continuous(1))}
    def set_actions(self, name, action): self.action = action.continuous
    def get_steps(self, name):
        rest = [0] * 8, np.zeros(8)
        return (DecisionSteps([self.cue], np.zeros(8), self.ids, None, *rest),
                TerminalSteps([self.cue], self.reward, np.zeros(8, bool), self.ids, *rest))
""",
    "0.16": """
    def get_behavior_names(self): return ["Cue"]
    def get_behavior_spec(self, name): return BehaviorSpec([(1,)], ActionType.DISCRETE, (2,))
    def set_actions(self, name, action): self.action = action
    def get_steps(self, name):
        return (DecisionSteps([self.cue], np.zeros(8), self.ids, [np.zeros((8, 2), bool)]),
                TerminalSteps([self.cue], self.reward, max_step=self.ids < 0, agent_id=self.ids))
""",
    "0.14": """
    def get_agent_groups(self): return ["Cue"]
    def get_agent_group_spec(self, name): return AgentGroupSpec([(1,)], ActionType.CONTINUOUS, 1)
    def set_actions(self, name, action): self.action = action.reshape(16, 1)
    def get_step_result(self, name):
        return BatchedStepResult([np.tile(self.cue, (2, 1))], np.r_[self.reward, np.zeros(8)],
                                 np.arange(16) < 8, np.zeros(16, bool), np.tile(self.ids, 2), None)
""",
}


@pytest.mark.parametrize(("generation", "copies"), [("1.1", 2), ("0.16", 1), ("0.14", 1)])
def test_a_users_own_environment_is_trained(generation, copies):
    Path("own.py").write_text(OWN_ENV.format(GENERATIONS[generation]))
    result = tiltyard.train(small(4000), env="own.py:make", num_envs=copies, seed=1)
    assert result.behaviors["Cue"].mean_reward > 0.9


@pytest.mark.learning
def test_the_example_trains_ball_with_a_sac_of_its_own(torch):
    import own_sac

    assert own_sac.main(base_port=free_ports()) > 90
