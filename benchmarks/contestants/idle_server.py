"""A server that does nothing, launched as a trainer is: the speed of the probe player by itself."""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np

from tiltyard.core.steps import Actions
from tiltyard.envs.unity.server import Server
from tiltyard.wire import replies

PORT, SECONDS = 5005, 6

parser = argparse.ArgumentParser()
parser.add_argument("--env")
parser.add_argument("--env-args", nargs=argparse.REMAINDER)
args, _ = parser.parse_known_args()
step = replies.step({"Ball?team=0": Actions(np.zeros((12, 2), "f"), np.zeros((12, 0), "i"))})
opening, log = (
    [replies.reset(b""), replies.welcome(1, 1)],
    Path("results/ppo/run_logs/Player-0.log"),
)
log.parent.mkdir(parents=True)
server, end = Server(None), time.monotonic() + SECONDS
server.listen(PORT)
player = subprocess.Popen([args.env, "--mlagents-port", str(PORT), "-logFile", log, *args.env_args])
while player.poll() is None:
    for call in server.poll(0.1):
        over = time.monotonic() > end
        server.answer(call, opening.pop() if opening else replies.goodbye() if over else step)
server.close()
