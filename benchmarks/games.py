"""Turn-based games by self-play, with defaults: results in each seat against a random player and a careful one."""

import time
from functools import partial

import numpy as np

import quickstudy as qs
from benchmarks.harness.learning import by_seed
from quickstudy.references import fetch

TIC_TAC_TOE = "pettingzoo.classic.tictactoe.tictactoe:env"
CONNECT_FOUR = "pettingzoo.classic.connect_four.connect_four:env"


def at_random(observation, generator, line):
    return generator.choice(np.flatnonzero(observation["action_mask"]))


def careful(observation, generator, line):
    """Wins at once if it can, else blocks a win at once, else moves at random."""
    board, legal = observation["observation"], np.flatnonzero(observation["action_mask"])
    for side in (0, 1):
        for move in legal:
            square = divmod(move, 3) if line == 3 else (np.flatnonzero(~board[:, move].any(axis=1))[-1], move)
            if completes(board[:, :, side], *square, line):
                return move
    return generator.choice(legal)


def completes(stones, row, column, line):
    def run(down, right):
        at = row + down, column + right
        length = 0
        while 0 <= at[0] < len(stones) and 0 <= at[1] < stones.shape[1] and stones[at]:
            length, at = length + 1, (at[0] + down, at[1] + right)
        return length

    return any(run(down, right) + 1 + run(-down, -right) >= line for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)))


def results(agent, game, seat, opponent, games):
    """The agent's reward in each game, by PettingZoo's own loop."""
    generator, rewards = np.random.default_rng(seat), []
    for number in range(games):
        game.reset(seed=number)
        for player in game.agent_iter():
            observation, reward, terminated, truncated, _ = game.last()
            own = player == game.possible_agents[seat]
            if terminated or truncated:
                rewards += [reward] * own
                game.step(None)
            else:
                game.step(agent.predict(observation)[0] if own else opponent(observation, generator))
    return np.array(rewards)


def trained(env, line, steps, games, seed):
    started = time.process_time()
    agent = qs.Agent(env, seed=seed).learn(steps)
    row = {"steps": steps, "seconds": round(time.process_time() - started)}
    for name, opponent, count in (("random", at_random, games), ("careful", careful, games // 10)):
        for seat, place in enumerate(("first", "second")):
            rewards = results(agent, fetch(env)(), seat, partial(opponent, line=line), count)
            row[f"% won, {place} against {name}"] = round(100 * np.mean(rewards > 0), 1)
            row[f"% lost, {place} against {name}"] = round(100 * np.mean(rewards < 0), 1)
    return row


PARTS = {
    "tic-tac-toe": partial(trained, TIC_TAC_TOE, 3, 40_000, 1_000),
    "connect-four": partial(trained, CONNECT_FOUR, 4, 40_000, 500),
}


def run(part, bench):
    by_seed(bench.results(f"games-{part}"), bench.seeds(3), {"defaults": PARTS[part]})


def smoke():
    return trained(TIC_TAC_TOE, 3, steps=5, games=10, seed=0)
