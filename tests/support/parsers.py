"""Each of our parsers as a function of bytes, with sound input to start from.

One may raise a `Refusal`, and nothing else. The property tests and
`benchmarks/fuzz.py` share them.
"""

import contextlib
import io
import json
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from tiltyard import TiltyardError, demos
from tiltyard.checkpoints import checkpoint, replay_file
from tiltyard.checkpoints.status import Status
from tiltyard.config.load import load
from tiltyard.core.games import GameQuit
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Aggregation, Stat
from tiltyard.envs.unity import protocols
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.tools import inspection
from tiltyard.wire import channels, http2, records
from tiltyard.wire.legacy import api2, api4

from support.client import agent, brain, request

Refusal = TiltyardError | GameQuit | http2.ProtocolError
STORED = Path(__file__).parents[1] / "stored"
THEN = b"<then>"  # parts a greeting from the message after it
CHECKPOINT = STORED / "format-1/Task/Task-4016.safetensors"
REPLAY_SPEC = BehaviorSpec((ObservationSpec((2,)),), ActionSpec(8))


def raised(name, data):
    """By that parser on this data, if anything. It writes its files to the working folder."""
    try:
        PARSERS[name](data)
    except Exception as error:
        return error
    return None


def _connection(kind, data):
    connection = kind()
    for piece in data.split(THEN):
        for stream, _ in connection.receive(piece):
            connection.reply(stream, b"STEP {}")


def _conversation(data):
    greeting, *steps = data.split(THEN)
    protocol = protocols.of_greeting(greeting)
    protocol.reset(b"")
    for step in steps:
        if report := protocol.read(step):
            channels.ChannelRouter().incoming(report.messages)


def _api2(data):
    """Only what its connection has framed reaches the protocol adapter."""
    connection = api2.Connection()
    found = [each for piece in data.split(THEN) for _, each in connection.receive(piece)]
    _conversation(THEN.join(found))


def _file(name, read, data):
    Path(name).write_bytes(data)
    read(Path(name))


def _header(data):
    """With the checksum made right, as a hostile file would have it."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(header := json.loads(data), dict):
            header = {key: value for key, value in header.items() if key != "format_version"}
            checkpoint.write(Path("h.safetensors"), _stored(CHECKPOINT).tensors, 0, header)
    if Path("h.safetensors").exists():
        stored = checkpoint.read(Path("h.safetensors").replace("f.safetensors"))
        if stored.settings:
            assert stored.spec


def _replay(path):
    replay_file.read(path, replay := ReplayBuffer(REPLAY_SPEC, 64))
    replay.sample(np.random.default_rng(0), 2, 2)


_stored = cache(checkpoint.read)
PARSERS = {
    "http2": partial(_connection, http2.Connection),
    "api2": _api2,
    "api4": _conversation,
    "messages": _conversation,
    "png": lambda data: _conversation(_camera_step(data)),
    "demo": partial(_file, "f.demo", inspection.inspect),
    "demo-npz": partial(_file, "f.npz", inspection.inspect),
    "model": partial(_file, "f.onnx", inspection.inspect),
    "checkpoint": partial(_file, "f.safetensors", inspection.inspect),
    "header": _header,
    "replay": partial(_file, "replay.npz", _replay),
    "status": partial(_file, "status.json", lambda path: Status(path.absolute(), resume=True)),
    "configuration": partial(_file, "f.yaml", lambda path: load(path, {})),
}


@cache
def samples():
    observations = [np.ones((3, 2)), np.zeros((3, 3, 2, 2), np.uint8)]
    demo = demos.Demo(observations=observations, discrete=[[1]] * 3, branches=[2], done=[0, 0, 1])
    for name in ("f.demo", "f.npz"):
        demos.write(name, demo)
    stat = channels.stat_frame(Stat("a", 1, Aggregation.SUM))
    agents = {"A": [agent(1, [1, 2], done=True), agent(1, [1, 2], action_mask=[True, False])]}
    step = request(agents, [brain("A", 1, [2])], stat).SerializeToString()
    newest = STORED / "format-2/Duel/Duel-512.safetensors"
    paths = {
        "demo": Path("f.demo"),
        "demo-npz": Path("f.npz"),
        "model": STORED / "format-1/Task.onnx",
        "checkpoint": CHECKPOINT,
        "replay": newest.with_name("last_replay_buffer.npz"),
        "status": STORED / "format-2/run_logs/training_status.json",
        "configuration": STORED / "format-1/configuration.yaml",
    }
    return {name: path.read_bytes() for name, path in paths.items()} | {
        "http2": _http2_call(),
        "api2": api2_sample(),
        "api4": api4_sample(),
        "messages": records.greeting().SerializeToString() + THEN + step,
        "png": _png(),
        "header": json.dumps(_stored(newest).header).encode(),
    }


def _png():
    Image.new("RGB", (2, 2), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def _camera_step(png):
    camera = {"shape": [3, 2, 2], "compression_type": 1, "compressed_data": png}
    step = request({"A": [{"observations": [camera]}]}, [brain("A", 1)])
    return records.greeting().SerializeToString() + THEN + step.SerializeToString()


def _http2_call():
    frames = [(4, 0, 0, b"\0\4\0\0\0\5"), (1, 4, 1, b"\x83"), (0, 9, 1, b"\1\0\0\0\0\1a\0")]
    frames += [(8, 0, 1, b"\0\0\1\0"), (6, 0, 0, bytes(8)), (3, 0, 1, bytes(4))]
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + THEN.join(
        len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body
        for kind, flags, stream, body in frames
    )


def api2_sample(brain=(), state=(), **hello):
    camera = {"width": 2, "height": 2, "blackAndWhite": True}
    described = {"stateSize": 2, "actionSize": 2, "memorySize": 0, "actionDescriptions": []}
    described |= {"cameraResolutions": [camera], "actionSpaceType": 0, "stateSpaceType": 1}
    usual = {"apiNumber": "API-2", "AcademyName": "", "logPath": "", "resetParameters": {"a": 1}}
    usual |= {"brainNames": ["A"], "externalBrainNames": ["A"]}
    usual |= {"brainParameters": [described | dict(brain)]}
    seen = {"brain_name": "A", "agents": [1], "rewards": [1], "dones": [True], "states": [1, 2]}
    seen |= {"memories": [], "actions": [0]} | dict(state)
    frames = [len(f).to_bytes(4, "little") + f for f in (json.dumps(seen).encode(), _png())]
    return THEN.join([json.dumps(usual | hello).encode(), *[b"".join(frames) + b"False"] * 2])


def api4_sample(**brain):
    described = {"name": "A", "kind": 2, "state_size": 2, "stacked": 1, "action_size": 2}
    described |= {"continuous_state": True, "cameras": [{"width": 2, "height": 2}]} | brain
    listed = api4.classes().Agents(agents=[{"vector": [1, 2], "images": [_png()], "done": True}])
    outputs = [{"hello": {"version": "API-4", "brains": [described]}}]
    outputs += [{"state": {"brains": {"A": listed}}}] * 2
    envelope = partial(api4.classes().Envelope, header={"status": 200})
    return THEN.join(envelope(output=output).SerializeToString() for output in outputs)
