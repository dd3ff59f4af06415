"""DQfD (Hester et al. 2018) with macros and prioritized replay, in the synthetic world."""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from common import Network, report, save, synthetic_dataset
from torch.nn.functional import huber_loss, one_hot

import demoprep
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.interop.torch import to_tensors
from demoprep.replay import Prioritized, Replay

MARGIN = 0.8


class Learner:
    def __init__(self, dataset: demoprep.Dataset, replay: Replay) -> None:
        self.replay, self.updates = replay, 0
        self.network = Network(dataset)
        self.target = copy.deepcopy(self.network)
        self.optimizer = torch.optim.Adam(self.network.parameters(), 5e-4, weight_decay=1e-5)
        # In augment mode one state has several rows: a primitive, and macros that begin with it.
        # The margin must not set these against each other.
        firsts = list(range(len(dataset.action_names) - len(dataset.macros)))
        firsts = torch.tensor(firsts + [steps[0] for steps in dataset.macros.values()])
        self.margins = MARGIN * (firsts[:, None] != firsts)

    @torch.no_grad()
    def goal(self, row: demoprep.Batch) -> torch.Tensor:
        """The double-Q target. `discount` already knows durations and episode ends."""
        best = self.network(row.next_obs["pov"]).argmax(1, keepdim=True)
        return row.reward + row.discount * self.target(row.next_obs["pov"]).gather(1, best)[:, 0]

    def update(self) -> None:
        batch = to_tensors(self.replay.sample(32))
        values = self.network(batch.obs["pov"])
        taken = (values * one_hot(batch.action, values.shape[1])).sum(1)
        one_step, n_step = self.goal(batch), self.goal(batch.n_step)
        loss = sum(huber_loss(taken, goal, reduction="none") for goal in (one_step, n_step))
        loss += batch.is_demo * ((values + self.margins[batch.action]).amax(1) - taken)
        self.optimizer.zero_grad()
        (batch.weight * loss).mean().backward()
        self.optimizer.step()
        self.replay.update_priorities(batch.index, one_step - taken)
        self.updates += 1
        if self.updates % 200 == 0:
            self.target.load_state_dict(self.network.state_dict())


def main(out: Path, seed: int, macros: int, brief: bool) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    recipe = demoprep.Recipe.load("dqfd").replace(
        gamma=0.95, images={"size": [32, 32]}, macros={"discover": macros, "max_length": 3}
    )
    dataset = synthetic_dataset(out, recipe, 3 if brief else 60, seed)
    print("Macros:", ", ".join(dataset.macros) or "none")

    sampler = Prioritized(alpha=0.4, beta=0.6, epsilon=0.001, demo_epsilon=1.0)
    replay = Replay(dataset, sampler=sampler, capacity=20_000, n_step=10, seed=seed)
    learner = Learner(dataset, replay)
    env = RecipeEnv(SyntheticTreechop(), dataset, replay=replay)

    def policy(obs: dict) -> int:
        if rng.random() < 0.05:
            return int(rng.integers(env.action_space.n))
        return int(learner.network.values(obs).argmax())

    for _ in range(40 if brief else 3000):  # from the demonstrations alone
        learner.update()
    obs, _ = env.reset(seed=seed)
    for _ in range(40 if brief else 3000):  # then with its own play, which the wrapper adds
        obs, _, terminated, truncated, _ = env.step(policy(obs))
        learner.update()
        if terminated or truncated:
            obs, _ = env.reset()

    print(f"Demonstrations were {replay.metrics()['demo_share']:.0%} of the rows drawn")
    save(out, learner.network, dataset)
    report(dataset, "dqfd", policy, 1 if brief else 20)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/dqfd", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--macros", type=int, default=4, help="how many to discover; 0 for none")
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    main(**vars(parser.parse_args()))
