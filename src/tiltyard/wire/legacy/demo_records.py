"""The records of `.demo` files up to mlagents 0.11. Each holds its action, and has no sensors."""

from functools import cache
from types import SimpleNamespace

from tiltyard.wire import messages, schema
from tiltyard.wire.messages import Message

_SCHEMA = {
    "Brain": {4: "Camera[] cameras"},  # a field that `BrainParameters` no longer has
    "Camera": {1: "int32 width", 2: "int32 height", 3: "bool gray_scale"},
    "Record": {
        1: "float[] vector",
        2: "bytes[] images",
        4: "float[] action",
        7: "float reward",
        8: "bool done",
        9: "bool max_step_reached",
        11: "bool[] action_mask",
    },
}


@cache
def classes() -> SimpleNamespace:
    return schema.build(_SCHEMA, raw=True)


def as_pair(record: Message, brain: Message) -> Message:
    """Return the `AgentInfoActionPair` of a later release: first the cameras, then the vector."""
    pair = messages.classes().AgentInfoActionPair()
    info = pair.agent_info
    for field in ("reward", "done", "max_step_reached", "action_mask"):
        setattr(info, field, getattr(record, field))
    cameras = classes().Brain.FromString(brain.SerializeToString()).cameras
    for png, camera in zip(record.images, cameras, strict=True):
        shape = [camera.height, camera.width, 1 if camera.gray_scale else 3]
        info.observations.add(shape=shape, compression_type=messages.PNG, compressed_data=png)
    info.observations.add(shape=[len(record.vector) // 4], float_data={"data": record.vector})
    pair.action_info.vector_actions_deprecated = record.action
    return pair
