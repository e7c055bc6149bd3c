"""A player for the trainer to launch. It logs its arguments, and can fail on request."""

import argparse
import contextlib
import json
import os
import sys
import time
from pathlib import Path

from client import Client, DismissedError, walk

parser = argparse.ArgumentParser()
parser.add_argument("--mlagents-port", type=int)
parser.add_argument("-logFile", "-logfile", type=Path)
parser.add_argument("--fault", choices=["crash", "hang", "no-start"])
parser.add_argument("--once", action="store_true", help="fail only in the first life")
parser.add_argument("--only-port", type=int, help="fail only on this one")
args, _ = parser.parse_known_args()

if args.fault == "no-start":
    sys.exit("libgame.so is missing")
spared = (args.once and args.logFile.exists()) or args.only_port not in (None, args.mlagents_port)
fault = None if spared else args.fault
client = Client(args.mlagents_port)
client.connect()
life = {"argv": sys.argv[1:], "seed": client.init.seed, "pid": os.getpid()}
with args.logFile.open("a") as log:
    print(json.dumps(life | {"frames": len(client.frames)}), file=log)
with contextlib.suppress(DismissedError):
    walk(client, steps=42 if fault else 10**9)
    if fault == "crash":
        os._exit(7)
    time.sleep(600)
