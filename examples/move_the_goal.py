"""Option-Critic learns four rooms; then the goal moves, and the saved agent goes on learning."""

from pathlib import Path
from statistics import fmean

import quickstudy as qs

out = Path("runs/move-the-goal")
out.mkdir(parents=True, exist_ok=True)
rooms = qs.Environment("quickstudy/FourRooms-v0")
moved = qs.Environment("quickstudy/FourRooms-v0", args={"goal": (10, 9)})


def report(agent, env, moment):
    lengths = qs.evaluate(agent, env, episodes=50).lengths
    print(f"{moment}: {fmean(lengths):.1f} steps to the goal")


agent = qs.Agent(rooms, qs.OptionCritic(), seed=0).learn(60_000)
report(agent, rooms, "After training")
qs.draw_options(agent, rooms, out / "before.png")
agent.save(out / "agent.safetensors")

agent = qs.load(out / "agent.safetensors", moved)
report(agent, moved, "With the goal moved")
agent.learn(40_000)
report(agent, moved, "After learning on")
qs.draw_options(agent, moved, out / "after.png")
print(f"Pictures of the options are in {out}.")
