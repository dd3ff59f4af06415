"""Behaviour cloning in the synthetic world: sample, convert, train, play through the wrapper."""

import argparse
import itertools
from pathlib import Path

import torch
from common import Network, report, save, synthetic_dataset

import demoprep
from demoprep.interop.torch import to_tensors


def main(out: Path, seed: int, brief: bool) -> None:
    torch.manual_seed(seed)
    recipe = demoprep.Recipe.load("intro-bc").replace(images={"size": [32, 32]})
    converted = synthetic_dataset(out, recipe, 4 if brief else 40, seed)
    dataset = demoprep.open(converted.path, next_obs=False)

    network = Network(dataset)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    batches = dataset.batches(64, shuffle="transitions", seed=seed, epochs=None)
    for batch in map(to_tensors, itertools.islice(batches, 400 if brief else 2500)):
        loss = torch.nn.functional.cross_entropy(network(batch.obs["pov"]), batch.action)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def policy(obs: dict) -> int:
        return int(torch.distributions.Categorical(logits=network.values(obs)).sample())

    save(out, network, dataset)
    report(dataset, "cloned", policy, 2 if brief else 20)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/behaviour_cloning", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    main(**vars(parser.parse_args()))
