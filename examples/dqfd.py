"""DQfD (Hester et al. 2018) with macros and prioritized replay, in the synthetic world."""

# A run takes about two minutes on one core:
#
#     OMP_NUM_THREADS=1 python examples/dqfd.py --seed 0
#
# These are the mean returns over 20 new synthetic worlds, with PyTorch 2.13. The scripted player
# who made the recordings gets 8.00.
#
#                   seed 0   seed 1   seed 2   random play with the same actions
#     4 macros        6.75     6.70     6.15     0.35
#     --macros 0      6.30     6.05     5.15     0.05
#
# With other thread counts or versions, a return can differ by a whole log. Three seeds do not
# settle whether macros help, and the figures say nothing about Minecraft.

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from common import Network, print_returns, save_policy, synthetic_dataset
from torch.nn.functional import huber_loss, one_hot

import demoprep
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.interop.torch import to_tensors
from demoprep.replay import Prioritized, Replay

BATCH_SIZE = 32
LEARNING_RATE = 5e-4
WEIGHT_DECAY = 1e-5
UPDATES_PER_TARGET_COPY = 200
RANDOM_ACTION_SHARE = 0.05
MARGIN = 0.8
"""The demonstrator's action is pushed to be worth this much more than any other."""


def margin_table(dataset: demoprep.Dataset) -> torch.Tensor:
    """Return the margin between every two actions, with the shape (actions, actions).

    In augment mode one state has several rows: a primitive, and the macros that begin with it. The
    margin must not set these against each other, so it is 0 between actions that begin alike.
    """
    # The primitives have the lowest ids, and the macros follow.
    primitive_count = len(dataset.action_names) - len(dataset.macros)
    first_primitives = list(range(primitive_count))
    for primitives in dataset.macros.values():
        first_primitives.append(primitives[0])
    firsts = torch.tensor(first_primitives)
    begin_differently = firsts[:, None] != firsts[None, :]
    return torch.where(begin_differently, MARGIN, 0.0)


class Learner:
    """A Q-network that learns from a replay buffer of demonstrations and of its own play."""

    def __init__(self, dataset: demoprep.Dataset, replay: Replay) -> None:
        self.replay = replay
        self.network = Network(dataset)
        self.target_network = copy.deepcopy(self.network)
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY
        )
        self.margins = margin_table(dataset)
        self.updates = 0

    @torch.no_grad()
    def double_q_target(self, rows: demoprep.Batch) -> torch.Tensor:
        """Return the (batch,) values to learn, for a batch or for its `n_step` part."""
        next_frames = rows.next_obs["pov"]
        best_action = self.network(next_frames).argmax(dim=1, keepdim=True)
        next_value = self.target_network(next_frames).gather(1, best_action).squeeze(1)
        # `discount` already accounts for a macro's duration, and is 0 where an episode terminates.
        return rows.reward + rows.discount * next_value

    def update(self) -> None:
        """Draw one batch, take one gradient step, and give the rows their new priorities."""
        batch = to_tensors(self.replay.sample(BATCH_SIZE))
        q_values = self.network(batch.obs["pov"])  # (batch, actions)
        action_mask = one_hot(batch.action, num_classes=q_values.shape[1])
        q_taken = (q_values * action_mask).sum(dim=1)  # (batch,), as are the losses

        one_step_target = self.double_q_target(batch)
        n_step_target = self.double_q_target(batch.n_step)
        one_step_loss = huber_loss(q_taken, one_step_target, reduction="none")
        n_step_loss = huber_loss(q_taken, n_step_target, reduction="none")

        # Only the demonstrations are imitated.
        best_with_margin = (q_values + self.margins[batch.action]).amax(dim=1)
        margin_loss = torch.where(batch.is_demo, best_with_margin - q_taken, 0.0)

        loss = one_step_loss + n_step_loss + margin_loss
        self.optimizer.zero_grad()
        # The weights undo the bias of prioritized sampling.
        (batch.weight * loss).mean().backward()
        self.optimizer.step()

        td_errors = one_step_target - q_taken
        self.replay.update_priorities(batch.index, td_errors)
        self.updates += 1
        if self.updates % UPDATES_PER_TARGET_COPY == 0:
            self.target_network.load_state_dict(self.network.state_dict())


def main(out: Path, seed: int, macros: int, brief: bool) -> None:
    demonstrations = 2 if brief else 60
    updates_per_phase = 20 if brief else 3000
    evaluation_episodes = 1 if brief else 20
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)

    recipe = demoprep.Recipe.load("dqfd").replace(
        gamma=0.95,
        images={"size": [32, 32]},
        macros={"discover": macros, "max_length": 3},
    )
    dataset = synthetic_dataset(out, recipe, episodes=demonstrations, seed=seed)
    print("Macros:", ", ".join(dataset.macros) or "none")

    sampler = Prioritized(alpha=0.4, beta=0.6, epsilon=0.001, demo_epsilon=1.0)
    replay = Replay(dataset, sampler=sampler, capacity=20_000, n_step=10, seed=seed)
    learner = Learner(dataset, replay)
    env = RecipeEnv(SyntheticTreechop(), dataset, replay=replay)

    def policy(obs: dict) -> int:
        if rng.random() < RANDOM_ACTION_SHARE:
            return int(rng.integers(env.action_space.n))
        return int(learner.network.scores(obs).argmax())

    # First the agent learns from the demonstrations alone.
    for _ in range(updates_per_phase):
        learner.update()

    # Then it plays as it learns. The wrapper adds every step to the replay buffer.
    obs, _ = env.reset(seed=seed)
    for _ in range(updates_per_phase):
        obs, _reward, terminated, truncated, _info = env.step(policy(obs))
        learner.update()
        if terminated or truncated:
            obs, _ = env.reset()

    demo_share = replay.metrics()["demo_share"]
    print(f"Demonstrations were {demo_share:.0%} of the rows drawn")
    save_policy(out, learner.network, dataset)
    print_returns(dataset, policy, name="dqfd", episodes=evaluation_episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/dqfd", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--macros", type=int, default=4, help="how many to discover; 0 for none")
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    arguments = parser.parse_args()
    main(out=arguments.out, seed=arguments.seed, macros=arguments.macros, brief=arguments.brief)
