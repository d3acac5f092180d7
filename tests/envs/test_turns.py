"""Turn-based games. Nim is small enough to be learned perfectly in a few seconds."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from toys import ALGORITHMS, same_run

import quickstudy as qs
from quickstudy.algorithms import choosing
from quickstudy.cli import main
from quickstudy.envs.turns import Seat
from quickstudy.studies.manifest import task_name

DQN = ALGORITHMS["dqn"]


class Nim(AECEnv):
    """Players take one or two stones in turn, and whoever takes the last wins. Leaving a multiple of three does it."""

    metadata = {}

    def __init__(self, players=2, stones=(4, 9)):
        self.possible_agents, self.stones = list("abc"[:players]), stones
        self.moves = []

    def observation_space(self, player):
        return spaces.Discrete(9)

    def action_space(self, player):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.learner = self.possible_agents[seed % len(self.possible_agents)]
        self.left = int(np.random.default_rng(seed).integers(*self.stones))
        self.agents, self.agent_selection = self.possible_agents[:], "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = dict.fromkeys(self.agents, self.masked())

    def masked(self):
        return {"action_mask": np.int8([self.left >= 1, self.left >= 2])}

    def observe(self, player):
        return self.left

    def step(self, action):
        player = self.agent_selection
        if self.terminations[player]:
            return self._was_dead_step(action)
        assert action < self.left, "an illegal move"
        self.moves.append((player, self.left, action, player != self.learner))
        self.left -= 1 + int(action)
        self.infos = dict.fromkeys(self.agents, self.masked())
        if not self.left:
            self.rewards = dict.fromkeys(self.agents, -1) | {player: 1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.agents[(self.agents.index(player) + 1) % len(self.agents)]


def take_one(observation):
    return 0


@pytest.fixture(scope="module")
def trained():
    return qs.Agent(Nim, DQN).learn(1_000)


def test_self_play_finds_the_winning_moves(trained):
    moves = {left: trained.predict(left, action_mask=[1, left > 1])[0] + 1 for left in (1, 2, 4, 5, 7, 8)}
    assert moves == {left: left % 3 for left in moves}


def test_a_recurrent_policy_learns_by_self_play():
    agent = qs.Agent(Nim, replace(ALGORITHMS["ppo"], recurrent=True)).learn(2_000)
    assert qs.evaluate(agent, episodes=200).success_rate > 0.75


def test_the_opponent_is_the_agent_in_training_and_random_in_evaluation(trained):
    def share_of_winning_replies(moves):
        return np.mean([1 + action == left % 3 for _, left, action, reply in moves if reply and left in (2, 4, 5)])

    game = trained.envs[0].game
    assert share_of_winning_replies(game.moves[-1_500:]) > 0.6
    game.moves.clear()
    result = qs.evaluate(trained, episodes=200)
    assert 0.4 < share_of_winning_replies(game.moves) < 0.6
    assert result.success_rate == np.mean(np.array(result.returns) > 0) > 0.75


@pytest.mark.parametrize("players", [2, 3])
def test_seeds_take_each_seat_in_turn_and_get_that_seats_reward(players):
    seat = Seat(Nim(players, stones=(7, 9)))
    for seed in range(12):
        seat.reset(seed=seed)
        assert seat.game.agent_selection == "abc"[seed % players]
        while not (outcome := seat.step(0))[2]:
            assert outcome[1] == 0
        won = seat.game.moves[-1][0] == "abc"[seed % players]
        assert (outcome[1], outcome[4]["is_success"]) == (1 if won else -1, won)


def test_a_run_resumes_exactly_and_the_command_scores_it(tmp_path, capsys):
    def run(name, steps):
        return qs.train(f"{__file__}:Nim", DQN, steps=steps, eval_every=0, out=tmp_path / name)

    whole = run("whole", 150).agent
    run("part", whole.episodes["step"][20])
    assert same_run(qs.resume(tmp_path / "part", steps=150).agent, whole)
    capsys.readouterr()
    assert main(["eval", str(tmp_path / "part"), "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["returns"] == qs.evaluate(whole).returns and "against random moves" in err


def test_copies_stay_in_this_process_and_guards_that_need_another_are_refused():
    assert len(qs.Agent(f"{__file__}:Nim", DQN, copies=2).envs) == 2
    with pytest.raises(qs.Error, match="no step_timeout or restarts"):
        qs.Agent(qs.Environment(f"{__file__}:Nim", restarts=1), DQN)


def test_a_game_goes_by_its_module():
    assert task_name({"env": "pettingzoo.classic.tictactoe_v3:env"}) == "tictactoe_v3"


def test_games_that_self_play_cannot_serve_say_why():
    class Uneven(Nim):
        def action_space(self, player):
            return spaces.Discrete(2 + (player == "b"))

    with pytest.raises(qs.Error, match="spaces of b are not those of a"):
        qs.Agent(Uneven)
    with pytest.raises(qs.Error, match="b never had a turn"), pytest.warns(match="dealt again"):
        qs.evaluate(take_one, Nim(stones=(1, 2)))

    class Partners(Nim):
        def _accumulate_rewards(self):
            self._cumulative_rewards = dict.fromkeys(self.agents, len(self.moves) % 5)

    with pytest.warns(match="may be partners"):
        qs.evaluate(take_one, Partners, episodes=40)
    with warnings.catch_warnings(action="error"):
        qs.evaluate(take_one, Nim, episodes=40)


def test_a_game_has_its_own_discount_unless_one_is_set_even_to_the_usual():
    unset, usual = replace(qs.DQN(), batch_size=8), qs.DQN(gamma=0.99)
    assert [qs.Agent(Nim, dqn).algorithm.gamma for dqn in (unset, usual)] == [0.85, 0.99]
    assert [choosing.changed(dqn) for dqn in (unset, usual)] == [{"batch_size": 8}, {"gamma": 0.99}]  # as a study sends
