"""Prints what `demo_loader` gives for a file. It runs here and under the real package."""

import sys
import zlib

import numpy as np

from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.demo_loader import demo_to_buffer, load_demonstration
from mlagents.trainers.trajectory import ObsUtil

for path in sys.argv[1:]:
    spec, pairs, count = load_demonstration(path)
    print([tuple(sensor.shape) for sensor in spec.observation_specs], spec.action_spec)
    print(len(pairs), count, pairs[5].agent_info.reward)
    for length in (1, 7):
        _, buffer = demo_to_buffer(path, length)
        kind = "CONTINUOUS" if spec.action_spec.continuous_size else "DISCRETE"
        keys = [BufferKey.DONE, BufferKey.ENVIRONMENT_REWARDS, BufferKey[f"{kind}_ACTION"]]
        sensors = ObsUtil.from_buffer(buffer, len(spec.observation_specs))
        for column in [*(buffer[key] for key in keys), *sensors]:
            values = np.array(list(column), np.float32).round(4) + 0.0
            print(buffer.num_experiences, values.shape, zlib.crc32(values.tobytes()))
