"""A scripted stand-in for a Unity game: grpcio's client, with ordinary typed messages."""

import threading

import grpc

from tiltyard.wire import messages, schema
from tiltyard.wire.framing import frames

TYPED = schema.build(messages.SCHEMA)
METHOD = "/communicator_objects.UnityToExternalProto/Exchange"


class DismissedError(Exception):
    pass


def agent(number, obs, **fields):
    vector = {"name": "Vec", "shape": [len(obs)], "float_data": {"data": obs}}
    return {"id": number, "observations": [vector], **fields}


def brain(key, continuous=0, branches=()):
    spec = {
        "num_continuous_actions": continuous,
        "num_discrete_actions": len(branches),
        "discrete_branch_sizes": branches,
    }
    return {"brain_name": key, "action_spec": spec}


def request(agents, brains=(), side_channel=b""):
    infos = [{"key": key, "value": {"value": records}} for key, records in agents.items()]
    output = {"rl_output": {"agent_infos": infos, "side_channel": side_channel}}
    if brains:
        output["rl_initialization_output"] = {"brain_parameters": brains}
    return TYPED.UnityMessage(header={"status": 200}, unity_output=output)


class Client:
    def __init__(self, port, protocol="1.5.0", package="3.0.0", address="localhost"):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        options += [(f"grpc.{end}_reconnect_backoff_ms", 100) for end in ("initial", "max")]
        self.channel = grpc.insecure_channel(f"{address}:{port}", options)
        self.versions = {"communication_version": protocol, "package_version": package}
        self.frames = []  # all side-channel messages received
        self.resets = 0

    def exchange(self, message, wait=False):
        call = self.channel.unary_unary(METHOD)
        data = call(message.SerializeToString(), wait_for_ready=wait, timeout=60)
        reply = TYPED.UnityMessage.FromString(data)
        if reply.header.status != 200:
            raise DismissedError
        self.frames += frames(reply.unity_input.rl_input.side_channel)
        self.resets += reply.unity_input.rl_input.command == messages.RESET
        return reply.unity_input

    def connect(self):
        hello = {"rl_initialization_output": self.versions}
        greeting = TYPED.UnityMessage(header={"status": 200}, unity_output=hello)
        self.init = self.exchange(greeting, wait=True).rl_initialization_input
        self.exchange(TYPED.UnityMessage(header={"status": 200}))

    def step(self, agents, brains=(), side_channel=b""):
        """The actions by behavior, or None if the trainer resets the game."""
        reply = self.exchange(request(agents, brains, side_channel)).rl_input
        if reply.command == messages.RESET:
            return None
        return {entry.key: list(entry.value.value) for entry in reply.agent_actions}

    def quit(self):
        self.exchange(TYPED.UnityMessage(header={"status": 400}))


def walk(client, steps=10**9, key="Walk?team=0", agents=4, size=2, side_channel=b""):
    """A scene whose episodes last five decisions and return 1."""
    brains = [brain(key, continuous=1)]
    for step in range(steps):
        ending = step and step % 5 == 0
        records = [agent(i, [0.5] * size, done=True, reward=1) for i in range(agents) if ending]
        records += [agent(i, [step % 5] * size) for i in range(agents)]
        client.step({key: records}, brains if step == 0 else (), side_channel)


class Editor(Client):
    """Plays `scene(client)` in a thread. `join` raises whatever went wrong in it."""

    def __init__(self, port, scene, **options):
        super().__init__(port, **options)
        self.dismissed, self._error = False, None
        self._thread = threading.Thread(target=self._play, args=[scene], daemon=True)
        self._thread.start()

    def _play(self, scene):
        try:
            self.connect()
            scene(self)
        except DismissedError:
            self.dismissed = True
        except Exception as error:
            self._error = error
        finally:
            self.channel.close()

    def join(self):
        self._thread.join(70)
        assert not self._thread.is_alive()
        if self._error:
            raise self._error
