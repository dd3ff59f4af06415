"""DAgger in the synthetic world, beside plain cloning from as many labels and updates.

The expert plays the first round. In each later round the learner plays, the expert says at every
step what it would have done, and the recorded play is appended to the dataset.
"""

# A run plays four rounds, in about a minute:
#
#     OMP_NUM_THREADS=1 python examples/dagger.py --seed 0
#
# These are the mean returns over 20 new synthetic worlds, with PyTorch 2.13. The expert gets 8.00.
# The standard errors reach 0.73, so DAgger shows no clear gain in this world.
#
#     labels                 method    seed 0   seed 1   seed 2
#     400                    cloning     7.40     7.75     4.55
#     400                    DAgger      7.25     7.80     5.90
#     1,200 (--labels 300)   cloning     8.00     7.75     7.65
#     1,200                  DAgger      7.70     7.35     7.10

import argparse
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import FIRST_EVALUATION_SEED, Network, Policy, print_return
from torch.nn.functional import cross_entropy

import demoprep
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.interop.torch import to_tensors

BATCH_SIZE = 32
LEARNING_RATE = 1e-3

RULES = [
    {"name": "attack", "when": {"attack": 1}},
    {"name": "left", "when": {"yaw": "< 0"}, "play": {"yaw": -6}},
    {"name": "right", "when": {"yaw": "> 0"}, "play": {"yaw": 6}},
    {"name": "forward", "when": {"forward": 1}},
]
ATTACK, LEFT, RIGHT, FORWARD = range(len(RULES))
RECIPE = demoprep.Recipe(
    frame_skip=2,
    frame_stack=1,
    images={"size": [32, 32]},
    actions={"kind": "rules", "rules": RULES},
)


def expert_action(game: SyntheticTreechop) -> int:
    """Return the id of what the scripted player would do now."""
    action = game.scripted_action()
    _pitch, yaw = action["camera"]
    if action["attack"]:
        return ATTACK
    if yaw:
        return LEFT if yaw < 0 else RIGHT
    return FORWARD


def fit_recipe(game: SyntheticTreechop, folder: Path) -> demoprep.Dataset:
    """Convert a single tick. The wrapper needs a fitted recipe, and rules need only the fields."""
    obs, _ = game.reset(seed=0)
    action = game.scripted_action()
    next_obs, reward, *_ = game.step(action)
    tick = demoprep.Trajectory(
        "one-tick",
        actions={name: [value] for name, value in action.items()},
        rewards=[reward],
        frames=[obs["pov"], next_obs["pov"]],
    )
    return demoprep.convert(tick, folder, RECIPE, overwrite=True)


def labelled_play(
    game: SyntheticTreechop,
    recipe: demoprep.Recipe,
    policy: Policy,
    *,
    labels: int,
    world_seeds: Iterator[int],
) -> list[demoprep.Trajectory]:
    """Record `labels` steps of the policy, each with the expert's action as the extra `expert`."""
    runs: list[demoprep.Trajectory] = []
    env = RecipeEnv(game, recipe, record=runs.append)
    done = True
    for _ in range(labels):
        if done:
            obs, _info = env.reset(seed=next(world_seeds))
        extras = {"expert": expert_action(game)}
        obs, _reward, terminated, truncated, _info = env.step(policy(obs), extras)
        done = terminated or truncated
    env.close()  # This hands over the unfinished episode.
    return runs


def train(network: Network, folder: Path, *, updates: int, seed: int) -> None:
    """Teach the network the expert's labels, whoever played."""
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    with demoprep.open(folder, next_obs=False) as dataset:
        endless_batches = dataset.batches(BATCH_SIZE, shuffle="transitions", seed=seed, epochs=None)
        for arrays in itertools.islice(endless_batches, updates):
            batch = to_tensors(arrays)
            loss = cross_entropy(network(batch.obs["pov"]), batch.extras["expert"].long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def sampling_policy(network: Network) -> Policy:
    return lambda obs: int(torch.multinomial(network.scores(obs).softmax(0), num_samples=1))


def main(out: Path, seed: int, labels_per_round: int, brief: bool) -> None:
    rounds = 2 if brief else 4
    updates_per_round = 20 if brief else 300
    evaluation_episodes = 2 if brief else 20

    game = SyntheticTreechop()
    fitted = fit_recipe(game, out / "fit")
    recipe = fitted.recipe

    def expert(_obs: dict) -> int:
        return expert_action(game)

    def learn(name: str, *, learner_plays: bool) -> Network:
        """Both methods get the same first weights, worlds, number of labels and updates."""
        folder = out / name
        if folder.exists():
            shutil.rmtree(folder)  # An earlier run's labels would be appended to.
        torch.manual_seed(seed)
        network = Network(fitted)
        world_seeds = iter(np.random.default_rng(seed).permutation(FIRST_EVALUATION_SEED).tolist())
        player = expert
        for _ in range(rounds):
            runs = labelled_play(
                game, recipe, player, labels=labels_per_round, world_seeds=world_seeds
            )
            demoprep.convert(runs, folder, recipe, append=True).close()
            train(network, folder, updates=updates_per_round, seed=seed)
            if learner_plays:
                player = sampling_policy(network)
        return network

    cloned = learn("cloning", learner_plays=False)
    corrected = learn("dagger", learner_plays=True)

    print(
        f"Mean return and its standard error over {evaluation_episodes} episodes of the synthetic "
        f"world, from {rounds * labels_per_round:,} labels"
    )
    env = RecipeEnv(game, recipe)
    print_return("cloning", env, sampling_policy(cloned), evaluation_episodes)
    print_return("DAgger", env, sampling_policy(corrected), evaluation_episodes)
    print_return("expert", env, expert, evaluation_episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/dagger", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--labels", type=int, default=100, help="in each round [%(default)s]")
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    arguments = parser.parse_args()
    main(
        out=arguments.out,
        seed=arguments.seed,
        labels_per_round=arguments.labels,
        brief=arguments.brief,
    )
