"""Sources of steps: the Unity Editor, players, and games in this process."""
