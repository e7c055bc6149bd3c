"""A brain and its agents, under the names of both API-2 and API-4."""

from typing import Any

from tiltyard.wire.legacy.brains import Brain, BrainState


class BrainInfo:
    """One step of a brain's n agents. Images are float64 (n, height, width, 1 or 3) in [0, 1]."""

    def __init__(
        self,
        visual_observation: Any,
        vector_observation: Any,
        text_observations: Any = None,
        memory: Any = None,
        reward: Any = None,
        agents: Any = None,
        local_done: Any = None,
        vector_action: Any = None,
        text_action: Any = None,
        max_reached: Any = None,
    ) -> None:
        self.visual_observations = self.observations = visual_observation
        self.vector_observations = self.states = vector_observation
        self.previous_vector_actions = self.previous_actions = vector_action
        self.text_observations = text_observations
        self.previous_text_actions = text_action
        self.memories = memory
        self.rewards = reward
        self.agents = agents
        self.local_done = local_done
        self.max_reached = max_reached


def _info(brain: Brain, state: BrainState) -> BrainInfo:
    images = [
        (rgb / 255.0).mean(axis=3, keepdims=True) if camera.grey else rgb / 255.0
        for rgb, camera in zip(state.images, brain.cameras, strict=True)
    ]
    return BrainInfo(
        visual_observation=images,
        vector_observation=state.vectors,
        text_observations=state.texts,
        memory=state.memories,
        reward=state.rewards,
        agents=state.agents,
        local_done=state.done,
        vector_action=state.previous_actions,
        text_action=state.previous_texts,
        max_reached=state.max_reached,
    )


class BrainParameters:
    """What the agents of a brain observe, and which actions they have."""

    def __init__(self, brain_name: str, brain: Brain) -> None:
        state_type = "discrete" if brain.discrete_state else "continuous"
        action_type = "discrete" if brain.discrete_action else "continuous"
        self.brain_name = brain_name
        self.vector_observation_space_size = self.state_space_size = brain.state_size
        self.vector_observation_space_type = self.state_space_type = state_type
        self.num_stacked_vector_observations = brain.stacked
        self.number_visual_observations = self.number_observations = len(brain.cameras)
        self.camera_resolutions = [
            {"height": c.height, "width": c.width, "blackAndWhite": c.grey} for c in brain.cameras
        ]
        self.vector_action_space_size = self.action_space_size = brain.action_size
        self.vector_action_space_type = self.action_space_type = action_type
        self.vector_action_descriptions = self.action_descriptions = list(brain.action_descriptions)
        self.memory_space_size = brain.memory_size

    def __str__(self) -> str:
        return (
            f"Brain {self.brain_name}: {self.number_observations} cameras, "
            f"{self.num_stacked_vector_observations} x {self.state_space_size} "
            f"{self.state_space_type} observations, {self.action_space_size} "
            f"{self.action_space_type} actions"
        )
