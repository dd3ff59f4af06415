"""Action chunks in the synthetic world, beside single-step cloning from the same data and updates.

The policy sees two frames and predicts the next eight actions, which are played open-loop: it
does not look again until they are done.
"""

# Both policies get 2,500 updates of 32 windows from 40 synthetic recordings. Only the size of the
# last layer differs. A run takes about two minutes on one core:
#
#     OMP_NUM_THREADS=1 python examples/action_chunks.py --seed 0
#
# These are the mean returns and their standard errors over the same 20 new synthetic worlds, with
# PyTorch 2.13. The scripted player gets 8.00, and random actions get 0.00. The figures say nothing
# about Minecraft.
#
#                       seed 0         seed 1         seed 2
#     single steps      8.00 +- 0.00   8.00 +- 0.00   7.80 +- 0.20
#     chunks of eight   7.65 +- 0.18   7.25 +- 0.49   7.40 +- 0.42

import argparse
import itertools
from pathlib import Path
from typing import Any

import gymnasium
import torch
from common import Network, Policy, print_return, save_policy, synthetic_dataset
from torch.nn.functional import cross_entropy

import demoprep
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.interop.torch import to_tensors

BATCH_SIZE = 32
LEARNING_RATE = 1e-3
CHUNK_STEPS = 8

# The wrapper stacks frames as a window does: oldest first, and with the first frame repeated at an
# episode's start. So a stack as deep as the window shows the player what it saw in training.
OBS_OFFSETS = [-1, 0]
RECIPE = demoprep.Recipe.load("intro-bc").replace(
    frame_stack=len(OBS_OFFSETS), images={"size": [32, 32]}
)


def chunk_loss(logits: torch.Tensor, batch: demoprep.WindowBatch) -> torch.Tensor:
    """Average the cross-entropy of (batch, steps, actions) logits over the steps with a label."""
    # Past the episode's end the last action repeats, and a step that matches no rule has -1.
    has_label = batch.action_valid & (batch.action >= 0)
    return cross_entropy(logits[has_label], batch.action[has_label])


def train(dataset: demoprep.Dataset, *, steps: int, updates: int, seed: int) -> Network:
    """Teach a new network to predict the demonstrator's next `steps` actions."""
    torch.manual_seed(seed)
    network = Network(dataset, steps)
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    windows = dataset.windows(obs=OBS_OFFSETS, actions=range(steps))
    endless_batches = windows.batches(
        BATCH_SIZE, shuffle=True, seed=seed, epochs=None, drop_last=True
    )
    for arrays in itertools.islice(endless_batches, updates):
        batch = to_tensors(arrays)
        logits = network(batch.obs["pov"]).view(BATCH_SIZE, steps, -1)
        loss = chunk_loss(logits, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network


class OpenLoop(gymnasium.Wrapper):
    """Plays a list of actions as one step, which ends early if the episode does."""

    def step(self, chunk: list[int]) -> tuple[Any, float, bool, bool, dict]:
        reward = raw_reward = 0.0
        for action in chunk:
            obs, step_reward, terminated, truncated, info = self.env.step(action)
            reward += step_reward
            raw_reward += info["raw_reward"]
            if terminated or truncated:
                break
        return obs, reward, terminated, truncated, {"raw_reward": raw_reward}


def chunk_policy(network: Network, steps: int) -> Policy:
    """Draw an action for each step.

    Always taking the likeliest can get stuck: an attack that misses leaves the picture as it was.
    """

    def policy(obs: dict) -> list[int]:
        logits = network.scores(obs).view(steps, -1)  # (steps, actions)
        return torch.distributions.Categorical(logits=logits).sample().tolist()

    return policy


def main(out: Path, seed: int, brief: bool) -> None:
    demonstrations = 2 if brief else 40
    updates = 120 if brief else 2500
    episodes = 2 if brief else 20

    dataset = synthetic_dataset(out, RECIPE, episodes=demonstrations, seed=seed)
    single = train(dataset, steps=1, updates=updates, seed=seed)
    chunked = train(dataset, steps=CHUNK_STEPS, updates=updates, seed=seed)
    save_policy(out, chunked, dataset)

    game = SyntheticTreechop()
    env = RecipeEnv(game, dataset)
    env.action_space.seed(seed)
    open_loop = OpenLoop(env)

    print(f"Mean return and its standard error over {episodes} episodes of the synthetic world")
    print_return("random", env, lambda _obs: env.action_space.sample(), episodes)
    print_return("single", open_loop, chunk_policy(single, steps=1), episodes)
    print_return("chunks", open_loop, chunk_policy(chunked, steps=CHUNK_STEPS), episodes)
    # The scripted player presses the game's own buttons, so it plays without the wrapper.
    print_return("scripted", game, lambda _obs: game.scripted_action(), episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/action_chunks", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    arguments = parser.parse_args()
    main(out=arguments.out, seed=arguments.seed, brief=arguments.brief)
