"""What the two training examples share: synthetic recordings, a small network, and evaluation."""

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


def synthetic_dataset(
    folder: Path, recipe: demoprep.Recipe, episodes: int, seed: int
) -> demoprep.Dataset:
    """`demoprep sample`, then `convert`. With real data, convert its folder instead."""
    with tempfile.TemporaryDirectory() as recordings:
        command = ["sample", recordings, "--episodes", str(episodes), "--seed", str(seed)]
        subprocess.run(
            [sys.executable, "-m", "demoprep", *command], check=True, stdout=subprocess.DEVNULL
        )
        dataset = demoprep.convert(recordings, folder / "dataset", recipe, overwrite=True)
    print(f"Training on {len(dataset):,} synthetic transitions in {folder / 'dataset'}")
    return dataset


def save(folder: Path, network: nn.Module, dataset: demoprep.Dataset) -> None:
    """With its recipe a policy can play without the shards: `RecipeEnv(env, "recipe.toml")`."""
    torch.save(network.state_dict(), folder / "policy.pt")
    dataset.recipe.save(folder / "recipe.toml")
    print(f"Saved policy.pt and recipe.toml in {folder}")


class Network(nn.Module):
    """One value per action, from (B, K, C, H, W) uint8 frames."""

    def __init__(self, dataset: demoprep.Dataset) -> None:
        super().__init__()
        stack, height, width, channels = dataset[0].obs["pov"].shape[1:]
        self.layers = nn.Sequential(
            *(nn.Conv2d(stack * channels, 16, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU()),
            nn.Linear(128, len(dataset.action_names)),
        )

    def forward(self, pov: torch.Tensor) -> torch.Tensor:
        return self.layers(pov.flatten(1, 2) / 64 - 2)

    @torch.no_grad()
    def values(self, obs: dict[str, np.ndarray]) -> torch.Tensor:
        """For one live observation."""
        return self(to_tensors(obs)["pov"][None])[0]


def mean_return(env: Any, policy: Callable[[Any], Any], episodes: int) -> float:
    """Logs per episode, in worlds that no demonstration was recorded in."""
    total = 0.0
    for episode in range(episodes):
        obs, _ = env.reset(seed=10_000 + episode)
        done = False
        while not done:
            obs, reward, terminated, truncated, info = env.step(policy(obs))
            total += info.get("raw_reward", reward)
            done = terminated or truncated
    return total / episodes


def report(
    dataset: demoprep.Dataset, name: str, policy: Callable[[Any], int], episodes: int
) -> None:
    world = SyntheticTreechop()
    env = RecipeEnv(world, dataset)
    env.action_space.seed(0)
    print(f"Mean return over {episodes} episodes of the synthetic world")
    print(f"  random    {mean_return(env, lambda _: env.action_space.sample(), episodes):.2f}")
    print(f"  {name:<8}  {mean_return(env, policy, episodes):.2f}")
    print(f"  scripted  {mean_return(world, lambda _: world.scripted_action(), episodes):.2f}")
