"""`products.py ours` or `numpy`: floating-point operations a second in matrix products.

Ours are those of whole PPO updates with 3x512 units and a batch of 2,048. Only the products of the
wide layers count, and all else that an update does takes time. NumPy multiplies float32 matrices
of one such layer.
"""

import json
import sys
import threading
import time
from pathlib import Path

import numpy as np

BATCH, UNITS, INPUTS, BATCHES = 2048, 512, 64, 10
rng = np.random.default_rng(0)


def of_numpy():
    a, b = rng.random((BATCH, UNITS), np.float32), rng.random((UNITS, UNITS), np.float32)
    out = a @ b
    return lambda: np.matmul(a, b, out=out), 2 * BATCH * UNITS**2


def of_ours():
    from tiltyard.config.behavior import BehaviorSettings
    from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
    from tiltyard.learn.algorithms.base import UpdateContext, UpdateJob
    from tiltyard.learn.algorithms.ppo import PPO
    from tiltyard.learn.buffers.table import Table
    from tiltyard.training import devices

    devices.prepare("cpu")
    spec, size = BehaviorSpec((ObservationSpec((INPUTS,)),), ActionSpec(8)), BATCH * BATCHES
    settings = {"network_settings": {"hidden_units": UNITS, "num_layers": 3}}
    settings |= {"hyperparameters": {"batch_size": BATCH, "buffer_size": size}}
    ppo = PPO(spec, BehaviorSettings.model_validate(settings))
    table, rows = Table.empty(spec, size + 1), np.arange(size)
    table.obs[0][:], table.log_prob[:] = rng.standard_normal(table.obs[0].shape), -1
    table.next[:], table.age[:size], table.next[size] = np.arange(size + 1) + 1, rows, -1
    batches = np.concatenate([rng.permutation(size) for _ in range(3)]).reshape(-1, 1, BATCH)
    task = ppo.initial_state(rng), UpdateJob(table, rows, batches, batches[:, 0], 0)
    given = {"extrinsic": rng.random(size + 1, np.float32)}
    context = UpdateContext((None,), 0, rng, threading.Event())
    # Two networks. A layer has three products, but the first needs no gradient of its input.
    each_row = 2 * 2 * (2 * INPUTS * UNITS + 2 * 3 * UNITS**2)
    judging = size * 2 * (INPUTS * UNITS + 2 * UNITS**2)
    return lambda: ppo.update(*task, given, context), batches.size * each_row + judging


once, operations = {"ours": of_ours, "numpy": of_numpy}[sys.argv[1]]()
once()
first, calls = time.time(), 0
while time.time() < first + 3:
    once()
    calls += 1
Path("result.json").write_text(json.dumps([calls * operations / 1e9, first, time.time(), 0]))
