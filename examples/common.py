"""What the training examples share: synthetic recordings, a small network, and evaluation."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import demoprep
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.interop.torch import to_tensors

Policy = Callable[[Any], Any]
"""A function that chooses an action for an observation."""

FIRST_EVALUATION_SEED = 10_000


def synthetic_dataset(
    folder: Path, recipe: demoprep.Recipe, *, episodes: int, seed: int
) -> demoprep.Dataset:
    """Record the scripted player and convert the recordings into `folder/dataset`.

    With real data, call `demoprep.convert` on its folder instead.
    """
    dataset_folder = folder / "dataset"
    with tempfile.TemporaryDirectory() as recordings:
        command = [sys.executable, "-m", "demoprep", "sample", recordings]
        flags = ["--episodes", str(episodes), "--seed", str(seed)]
        subprocess.run(command + flags, check=True, stdout=subprocess.DEVNULL)
        dataset = demoprep.convert(recordings, dataset_folder, recipe, overwrite=True)
    print(f"Training on {len(dataset):,} synthetic transitions in {dataset_folder}")
    return dataset


def save_policy(folder: Path, network: nn.Module, dataset: demoprep.Dataset) -> None:
    """Save the weights and the fitted recipe.

    With its recipe a policy can play without the shards: `RecipeEnv(env, "recipe.toml")`.
    """
    torch.save(network.state_dict(), folder / "policy.pt")
    dataset.recipe.save(folder / "recipe.toml")
    print(f"Saved policy.pt and recipe.toml in {folder}")


class Network(nn.Module):
    """A small convolutional network that scores every action, as a logit or as a Q-value.

    With `steps`, it scores every action for each of that many steps, one step after the other.
    """

    def __init__(self, dataset: demoprep.Dataset, steps: int = 1) -> None:
        super().__init__()
        _batch, stack, height, width, channels = dataset[0].obs["pov"].shape
        # Each of the two convolutions halves the height and the width.
        features = 32 * (height // 4) * (width // 4)
        self.layers = nn.Sequential(
            nn.Conv2d(stack * channels, 16, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(features, 128),
            nn.ReLU(),
            nn.Linear(128, steps * len(dataset.action_names)),
        )

    def forward(self, pov: torch.Tensor) -> torch.Tensor:
        """Map (batch, stack, channels, height, width) uint8 frames to (batch, steps * actions)."""
        images = pov.flatten(1, 2)  # the frames of a stack become more channels
        centred = images / 64 - 2  # from -2 to 2
        return self.layers(centred)

    @torch.no_grad()
    def scores(self, obs: dict[str, np.ndarray]) -> torch.Tensor:
        """Score the actions for one live observation, in the shape (steps * actions,)."""
        batch_of_one = to_tensors(obs)["pov"].unsqueeze(0)
        return self(batch_of_one).squeeze(0)


def episode_returns(env: Any, policy: Policy, episodes: int) -> np.ndarray:
    """Count the logs of each episode, in worlds that no demonstration was recorded in."""
    returns = np.zeros(episodes)
    for episode in range(episodes):
        obs, _ = env.reset(seed=FIRST_EVALUATION_SEED + episode)
        done = False
        while not done:
            obs, reward, terminated, truncated, info = env.step(policy(obs))
            # The wrapper's reward is shaped, and its info has the game's own.
            returns[episode] += info.get("raw_reward", reward)
            done = terminated or truncated
    return returns


def print_return(name: str, env: Any, policy: Policy, episodes: int) -> None:
    """Print a policy's mean return and the standard error of that mean."""
    returns = episode_returns(env, policy, episodes)
    standard_error = returns.std(ddof=1) / np.sqrt(episodes)
    print(f"  {name:<8} {returns.mean():.2f} +- {standard_error:.2f}")


def print_returns(dataset: demoprep.Dataset, policy: Policy, *, name: str, episodes: int) -> None:
    """Compare a policy with random play and with the scripted player that it learnt from."""
    game = SyntheticTreechop()
    env = RecipeEnv(game, dataset)
    env.action_space.seed(0)

    random_return = episode_returns(env, lambda _obs: env.action_space.sample(), episodes).mean()
    trained_return = episode_returns(env, policy, episodes).mean()
    # The scripted player presses the game's own buttons, so it plays without the wrapper.
    scripted_return = episode_returns(game, lambda _obs: game.scripted_action(), episodes).mean()

    print(f"Mean return over {episodes} episodes of the synthetic world")
    print(f"  random    {random_return:.2f}")
    print(f"  {name:<8}  {trained_return:.2f}")
    print(f"  scripted  {scripted_return:.2f}")
