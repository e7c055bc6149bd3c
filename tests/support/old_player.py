"""A player of API-4, or with --api2 of 2017. As theirs did, it needs `--port`.

Three agents see a cue in a stacked vector and a camera, and earn `prize` for repeating it. Each
episode is one step, and every seventh step ends the whole scene.
"""

import argparse
import io
import json
import random
import socket
import time

import grpc
from PIL import Image

from tiltyard.wire.legacy import api4

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--api2", choices=["split", "joined"])
args, _ = parser.parse_known_args()
IDS, CAMERA = [11, -5, 7], {"width": 20, "height": 24}


class Scene:
    def __init__(self):
        self.rng, self.prize = random.Random(0), 1.0

    def reset(self, parameters):
        self.prize, self.time = parameters.get("prize", self.prize), 0
        return self.step([0.0] * 3)

    def step(self, actions):
        rewards = [
            self.prize * (a == self.cues[i]) if self.time else 0.0 for i, a in enumerate(actions)
        ]
        self.cues, self.time = [self.rng.randrange(2) for _ in IDS], self.time + 1
        return rewards, self.time > 1, self.time > 7

    def png(self, row):
        data = io.BytesIO()
        Image.new("RGB", (20, 24), (200 * self.cues[row], 10, 31)).save(data, "PNG")
        return data.getvalue()


def play_api4(scene):
    options = [("grpc.enable_http_proxy", 0)]
    call = grpc.insecure_channel(f"localhost:{args.port}", options).unary_unary(
        "/communicator_objects.UnityToExternal/Exchange"
    )
    envelope = api4.classes().Envelope

    def exchange(**output):
        message = envelope(header={"status": 200}, output=output or None).SerializeToString()
        reply = envelope.FromString(call(message, wait_for_ready=True, timeout=60))
        if reply.header.status != 200:
            raise SystemExit
        return reply.input

    common = {"state_size": 1, "stacked": 2, "action_size": 2, "continuous_state": True}
    brains = [
        common
        | {
            "name": "Cue",
            "kind": 2,
            "cameras": [CAMERA | {"grey": True}],
            "action_descriptions": ["no", "yes"],
        },
        common | {"name": "Referee", "kind": 1, "continuous_action": True},
    ]
    hello = {"name": "Quiz", "version": "API-4", "log_path": "a.log", "brains": brains}
    scene.rng.seed(exchange(hello=hello | {"parameters": {"values": {"prize": 1}}}).welcome.seed)
    command = exchange().command
    while True:
        given = list(command.brains["Cue"].actions) or [api4.classes().Action(action=[0])] * 3
        rewards, done, over = (
            scene.reset(command.parameters.values)
            if command.kind
            else scene.step([a.action[0] for a in given])
        )
        agents = [
            {
                "id": IDS[row],
                "vector": [0.1 * command.training, 2 * scene.cues[row] - 1],
                "images": [scene.png(row)],
                "text": f"cue {scene.cues[row]}",
                "reward": rewards[row],
                "done": done,
                "max_reached": over,
                "memory": given[row].memory,
                "previous_action": given[row].action,
                "previous_text": given[row].text,
            }
            for row in range(3)
        ]
        listed = api4.classes().Agents
        referee = listed(agents=[{"id": 1, "vector": [0, 0], "previous_action": [0, 0]}])
        command = exchange(
            state={
                "global_done": over,
                "brains": {"Cue": listed(agents=agents), "Referee": referee},
            }
        ).command


def play_api2(scene):
    line = socket.create_connection(("localhost", args.port))
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(data):
        for piece in (data[:2], data[2:4], data[4:]) if args.api2 == "split" else [data]:
            line.sendall(piece)
            time.sleep(0.002 * (args.api2 == "split"))

    brain = {"stateSize": 2, "actionSize": 2, "memorySize": 1, "actionDescriptions": ["no", "yes"]}
    brain |= {
        "cameraResolutions": [CAMERA | {"blackAndWhite": False}],
        "actionSpaceType": 0,
        "stateSpaceType": 1,
    }
    hello = {
        "apiNumber": "API-2",
        "AcademyName": "Quiz",
        "logPath": "a.log",
        "resetParameters": {"prize": 1},
    }
    send(
        json.dumps(
            hello
            | {"brainNames": ["Cue"], "externalBrainNames": ["Cue"], "brainParameters": [brain]}
        ).encode()
    )
    while (command := line.recv(12000)) in (b"RESET", b"STEP"):
        send(b"STEPPING" if command == b"STEP" else b"CONFIG_REQUEST")
        given = json.loads(line.recv(12000))
        if command == b"RESET":
            outcome, actions, memories = scene.reset(given["parameters"]), [0] * 3, [0] * 3
        else:
            actions = given["action"]["Cue"]
            outcome, memories = (
                scene.step(actions),
                [m + v for m, v in zip(given["memory"]["Cue"], given["value"]["Cue"], strict=True)],
            )
        state = {
            "brain_name": "Cue",
            "agents": IDS,
            "rewards": outcome[0],
            "dones": [outcome[1]] * 3,
        }
        state |= {
            "states": [x for c in scene.cues for x in (0.1, 2 * c - 1)],
            "memories": memories,
            "actions": actions,
        }
        frames = [
            len(f).to_bytes(4, "little") + f
            for f in (json.dumps(state).encode(), *map(scene.png, range(3)))
        ]
        for frame in frames if args.api2 == "split" else [b"".join(frames)]:
            send(frame)
            size = 8 if args.api2 == "split" else 32
            assert line.recv(size, socket.MSG_WAITALL) == b"RECEIVED" * (size // 8)
        send(str(outcome[2]).encode())


(play_api2 if args.api2 else play_api4)(Scene())
