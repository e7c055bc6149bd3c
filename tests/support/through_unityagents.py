"""Prints what `unityagents` makes of the old player. It also runs on Python 3.6."""

import json
import sys

import numpy as np

from unityagents import UnityEnvironment

env = UnityEnvironment(sys.argv[1], base_port=int(sys.argv[2]), seed=4, curriculum=sys.argv[3])
seen = [env.academy_name, env.brain_names, env.external_brain_names, env.logfile_path]
brain = env.brains["Cue"]
seen += [brain.camera_resolutions, brain.vector_action_space_type, brain.vector_action_space_size]
seen += [brain.num_stacked_vector_observations, list(brain.vector_action_descriptions)]
FIELDS = "visual_observations vector_observations text_observations memories rewards local_done "
FIELDS += "max_reached agents previous_vector_actions previous_text_actions"
for episode in range(4):
    env.curriculum.increment_lesson(0.9)
    infos = env.reset(train_mode=episode % 2 == 0)
    while not env.global_done:
        for name in sorted(infos):
            values = [np.asarray(getattr(infos[name], field)) for field in FIELDS.split()]
            seen.append([(v.shape, v.dtype.kind, v.ravel()[:6].tolist()) for v in values])
        actions = np.array([1, 0, 1])
        infos = (
            env.step(actions, np.ones((3, 2)), ["a", "b", "c"]) if episode else env.step(actions)
        )
    seen.append([env.curriculum.get_lesson_number, env.curriculum.get_config()])
env.close()
print(json.dumps(seen))
