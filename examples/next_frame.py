"""A small world model: it learns from clips of the synthetic world to predict the next frame."""

# A run takes under a minute on one core:
#
#     OMP_NUM_THREADS=1 python examples/next_frame.py --seed 0
#
# These are the mean squared errors on the held-out quarter of the episodes, for pixels from 0 to
# 255, with PyTorch 2.13. Both models get the same first weights, batches and number of updates.
#
#                                     seed 0   seed 1   seed 2
#     a copy of the last frame           297      317      290
#     the model without the actions      128      141      135
#     the model with the actions          68       69       69

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import torch
from common import synthetic_dataset
from torch import nn
from torch.nn.functional import affine_grid, grid_sample, interpolate, mse_loss
from torch.utils.data import DataLoader

import demoprep
from demoprep.interop.torch import TorchDataset, to_tensors

CLIP_LENGTH = 3
BATCH_SIZE = 16
LEARNING_RATE = 3e-3
WIDTH = 32
MAX_SHIFT = 0.5  # the picture reaches from -1 to 1

Predict = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""A function from frames and the actions taken in them to the frames that follow."""


class Predictor(nn.Module):
    """Moves each pixel of a frame by a learnt shift, and adds a learnt change of colour."""

    def __init__(self, dataset: demoprep.Dataset, *, sees_actions: bool) -> None:
        super().__init__()
        self.sees_actions = sees_actions
        pixels = dataset.statistics()["obs/pov"]
        self.register_buffer("mean", torch.tensor(pixels.mean).float().view(3, 1, 1))
        self.register_buffer("std", torch.tensor(pixels.std).float().view(3, 1, 1))
        self.encoder = nn.Conv2d(3 + 2, WIDTH, kernel_size=4, stride=2, padding=1)
        self.action_codes = nn.Embedding(len(dataset.action_names), WIDTH)
        self.decoder = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(WIDTH, 2 + 3, kernel_size=3, padding=1),
        )
        # With a last layer of zeros, training starts from a copy of the frame.
        nn.init.zeros_(self.decoder[-1].weight)
        nn.init.zeros_(self.decoder[-1].bias)

    def forward(self, frames: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        """Map (N, 3, H, W) frames from 0 to 255, and (N,) action ids, to the next frames."""
        if not self.sees_actions:
            actions = torch.zeros_like(actions)
        identity = torch.eye(2, 3).expand(len(frames), 2, 3)
        positions = affine_grid(identity, frames.shape, align_corners=False)  # (N, H, W, 2)

        # How a pixel moves depends on where it is, so the positions are two more channels.
        normalised = (frames - self.mean) / self.std
        features = self.encoder(torch.cat([normalised, positions.movedim(-1, 1)], dim=1))
        features = features + self.action_codes(actions)[:, :, None, None]
        coarse = self.decoder(features)
        shift, change = interpolate(coarse, frames.shape[2:], mode="bilinear").split([2, 3], dim=1)

        sources = positions + MAX_SHIFT * shift.tanh().movedim(1, -1)
        moved = grid_sample(frames, sources, padding_mode="border", align_corners=False)
        return moved + change * self.std


def squared_error(predict: Predict, batch) -> torch.Tensor:
    """Predict each frame of the clips from the one before, and return the mean squared error."""
    batch = to_tensors(batch)
    pov = batch.obs["pov"].float()  # (B, L, 3, H, W)
    frames = pov[:, :-1].flatten(0, 1)
    actions = batch.action[:, :-1].flatten()
    next_frames = pov[:, 1:].flatten(0, 1)
    return mse_loss(predict(frames, actions), next_frames)


def train(dataset: demoprep.Dataset, *, sees_actions: bool, updates: int, seed: int) -> Predictor:
    """Train a new predictor. The seed fixes its first weights and its batches."""
    torch.manual_seed(seed)
    predictor = Predictor(dataset, sees_actions=sees_actions)
    optimizer = torch.optim.Adam(predictor.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=updates)

    source = TorchDataset(dataset.clips(CLIP_LENGTH), BATCH_SIZE, shuffle=True, seed=seed)
    loader = DataLoader(source, batch_size=None)
    endless_batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for batch in itertools.islice(endless_batches, updates):
        loss = squared_error(predictor, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return predictor


@torch.no_grad()
def held_out_error(predict: Predict, dataset: demoprep.Dataset) -> float:
    """Return the mean squared error over all pairs of consecutive steps."""
    pairs = dataset.clips(2)
    total = 0.0
    for batch in pairs.batches(256):
        total += len(batch) * float(squared_error(predict, batch))
    return total / len(pairs)


def copy_frames(frames: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    return frames


def main(out: Path, seed: int, brief: bool) -> None:
    demonstrations = 4 if brief else 20
    updates = 120 if brief else 1000

    recipe = demoprep.Recipe(frame_skip=1, images={"size": [32, 32], "gray": False})
    dataset = synthetic_dataset(out, recipe, episodes=demonstrations, seed=seed)
    training, held_out = dataset.split(0.25, seed=seed)

    predictors = {
        "copy the last frame": copy_frames,
        "model without actions": train(training, sees_actions=False, updates=updates, seed=seed),
        "model with actions": train(training, sees_actions=True, updates=updates, seed=seed),
    }
    print("Mean squared error of the next frame in held-out episodes, for pixels from 0 to 255")
    for name, predict in predictors.items():
        print(f"  {name:<22} {held_out_error(predict, held_out):6.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/next_frame", help="[%(default)s]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brief", action="store_true", help="a few seconds, to see that it runs")
    arguments = parser.parse_args()
    main(out=arguments.out, seed=arguments.seed, brief=arguments.brief)
