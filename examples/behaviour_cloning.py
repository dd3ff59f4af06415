"""Behaviour cloning in the synthetic world: sample, convert, train, play through the wrapper."""

# A run trains on 40 synthetic recordings, in about a minute on one core:
#
#     OMP_NUM_THREADS=1 python examples/behaviour_cloning.py --seed 0
#
# These are the mean returns over 20 new synthetic worlds, with PyTorch 2.13. They say nothing about
# Minecraft. To use your own recordings, put your dataset in place of `synthetic_dataset(...)`.
#
#                           seed 0   seed 1   seed 2
#     the scripted player     8.00     8.00     8.00
#     the cloned policy       7.75     8.00     8.00
#     random actions          0.00     0.00     0.00

import argparse
import itertools
from pathlib import Path

import torch
from common import Network, print_returns, save_policy, synthetic_dataset
from torch.nn.functional import cross_entropy

import demoprep
from demoprep.interop.torch import to_tensors

BATCH_SIZE = 64
LEARNING_RATE = 1e-3


def train(dataset: demoprep.Dataset, *, updates: int, seed: int) -> Network:
    """Teach a new network to predict the demonstrator's action from the frames."""
    network = Network(dataset)
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    endless_batches = dataset.batches(BATCH_SIZE, shuffle="transitions", seed=seed, epochs=None)
    for arrays in itertools.islice(endless_batches, updates):
        batch = to_tensors(arrays)
        logits = network(batch.obs["pov"])  # (batch, actions)
        loss = cross_entropy(logits, batch.action)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network


def main(out: Path, seed: int, brief: bool) -> None:
    demonstrations = 4 if brief else 40
    updates = 400 if brief else 2500
    evaluation_episodes = 2 if brief else 20
    torch.manual_seed(seed)

    recipe = demoprep.Recipe.load("intro-bc").replace(images={"size": [32, 32]})
    converted = synthetic_dataset(out, recipe, episodes=demonstrations, seed=seed)
    # Cloning never looks at the next observation, and batches come sooner without it.
    dataset = demoprep.open(converted.path, next_obs=False)

    network = train(dataset, updates=updates, seed=seed)
    save_policy(out, network, dataset)

    def policy(obs: dict) -> int:
        distribution = torch.distributions.Categorical(logits=network.scores(obs))
        return int(distribution.sample())

    print_returns(dataset, policy, name="cloned", episodes=evaluation_episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/behaviour_cloning", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    arguments = parser.parse_args()
    main(out=arguments.out, seed=arguments.seed, brief=arguments.brief)
