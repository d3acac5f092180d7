"""The tasks that come with quickstudy. Importing this package registers them with Gymnasium."""

import gymnasium as gym

TASKS: dict[str, str] = {}
"""A one-line description of each bundled task, by id."""


def _register(task_id: str, entry_point: str, description: str, max_episode_steps: int) -> None:
    gym.register(task_id, f"{__name__}.{entry_point}", max_episode_steps=max_episode_steps)
    TASKS[task_id] = description


_register("quickstudy/FourRooms-v0", "four_rooms:FourRooms", "Find the goal in a slippery grid of four rooms.", 1000)
_register(
    "quickstudy/Platform-v0", "platform:Platform", "Run, hop and leap over enemies and gaps (hybrid actions).", 200
)
_register("quickstudy/Goal-v0", "goal:Goal", "Kick a ball past a keeper (hybrid actions).", 100)
_register("quickstudy/Soccer-v0", "soccer:Soccer", "Run to the ball and score in an empty goal (hybrid actions).", 500)
