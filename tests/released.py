"""The synthetic datasets that releases wrote into data/f349451, and their sources.

The sources are made by arithmetic alone, so they are the same with every NumPy and FFmpeg. The
stored datasets hold hashes of them, so `run`, `bonus` and `STORED` must never change.

    STORED["grown"].copy_to(out)
    demoprep.convert(runs([20], extras=True), out, append=True, macro_reward=bonus)
"""

import dataclasses
import shutil
from pathlib import Path

import numpy as np

import demoprep

FOLDER = Path(__file__).parent / "data/f349451"
SHARES = (0.1, 0.25, 0.5, 0.8)
SEEDS = (0, 1, 7)
FIRST_WITH_SAND = 12
"""From this number on, a run also places sand, which is one more value of the enum `place`."""

# Two files of one play session, named as VPT names them.
_NAMES = {
    2: "made-up-player-0123456789ab-20220101-120000",
    3: "made-up-player-0123456789ab-20220101-120500",
}
_GROUPS = {5: "pair", 6: "pair", 11: "pair"}
_MACROS = {"define": {"chop": ["attack", "attack"], "walk": ["forward", "forward", "attack"]}}


def run(number, *, extras=False):
    """A run of 7 to 11 ticks. Its return is 0 if `number` is 4 or 9, and otherwise above 1.

    With `extras`, it has an extra and perhaps a group, which format 1 could not hold.
    """
    ticks = 7 + number % 5
    tick = np.arange(ticks)
    seen = np.arange(ticks + 1)
    phase = (tick + number) % 6
    place = np.where(tick % 5 == 4, "dirt", "none")
    if number >= FIRST_WITH_SAND:
        place = np.where(tick == 1, "sand", place)
    actions = {
        "attack": np.isin(phase, [2, 3, 4]).astype(np.int64),
        "forward": (phase < 2).astype(np.int64),
        "camera": np.stack([tick % 3 / 4, (phase == 5) * 12.5], axis=1).astype(np.float32),
        "place": place,
    }
    rewards = (tick % 3 * (number + 1.25)).astype(np.float32) * (number not in (4, 9))
    pixels = np.arange((ticks + 1) * 12).reshape(-1, 2, 2, 3)
    frames = ((pixels + 17 * number) % 256).astype(np.uint8)
    observations = {
        "compass": (number + seen / 8).astype(np.float32),
        "inventory.log": seen // 4,
    }
    options = {"truncated": number % 4 == 1, "success": number % 3 != 0}
    if extras:
        options["extras"] = {"value": (100 * number + tick).astype(np.float32)}
        options["group"] = _GROUPS.get(number)
    name = _NAMES.get(number, f"run-{number:02d}")
    return demoprep.Trajectory(name, actions, rewards, frames, observations, **options)


def runs(numbers, *, extras=False):
    return [run(number, extras=extras) for number in numbers]


def bonus(total, length):
    return total + 0.5 * length


@dataclasses.dataclass(frozen=True)
class Stored:
    """A stored dataset, with the calls that made it.

    Attributes:
        name: Its folder in `FOLDER`.
        parts: The numbers of the runs of the first conversion, and then those of each append.
        settings: The recipe of the first conversion.
        options: Its other arguments.
        extras: As for `run`.
    """

    name: str
    parts: list
    settings: dict
    options: dict
    extras: bool = False

    @property
    def path(self):
        return FOLDER / self.name

    @property
    def macro_reward(self):
        return self.options.get("macro_reward")

    def sources(self, part=None):
        """The trajectories of one part, or of all."""
        parts = self.parts if part is None else [self.parts[part]]
        return runs([number for numbers in parts for number in numbers], extras=self.extras)

    def convert(self, out, **options):
        """Make the first conversion's call again."""
        recipe = demoprep.Recipe(**self.settings)
        return demoprep.convert(self.sources(0), out, recipe, **self.options | options)

    def append(self, out, part=None, **options):
        """Make an append's call again, or append all the sources."""
        options = {"macro_reward": self.macro_reward} | options
        return demoprep.convert(self.sources(part), out, append=True, **options)

    def copy_to(self, out):
        """Copy the dataset, for a test that changes it."""
        return Path(shutil.copytree(self.path, out))

    def expected(self):
        """What `contents` gave with the release f349451."""
        with np.load(self.path.with_suffix(".npz")) as arrays:
            return dict(arrays)


_FORMAT_1 = {"frame_stack": 2, "macros": _MACROS}
STORED = {
    stored.name: stored
    for stored in [
        # The first release wrote these two.
        Stored("format-1", [range(8)], _FORMAT_1, {"shard_size": 18_000}),
        Stored(
            "format-1-reward", [range(4)], _FORMAT_1, {"shard_size": "1MB", "macro_reward": bonus}
        ),
        # This is "format-1" after an append by f349451.
        Stored("mixed", [range(8), range(8, 12)], _FORMAT_1, {"shard_size": 18_000}),
        Stored(
            "format-2",
            [range(8)],
            {"frame_skip": 2, "macros": {"discover": 2}},
            {"shard_size": "1MB", "macro_reward": bonus},
            extras=True,
        ),
        # Format 2. The filter leaves out runs 4 and 9, and the last append brings the sand.
        Stored(
            "grown",
            [range(8), range(8, 12), range(12, 14)],
            {"macros": _MACROS, "episodes": {"min_return": 1}, "reward": {"steps": ["scale:0.1"]}},
            {"shard_size": 18_000, "compression": "gzip", "macro_reward": bonus},
            extras=True,
        ),
    ]
}


def arrays_of(value, path=""):
    """Every array in a batch or in nested dicts, by its path."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if not isinstance(value, dict):
        return {} if value is None else {path: np.asarray(value)}
    arrays = {}
    for key, item in value.items():
        arrays |= arrays_of(item, f"{path}/{key}".lstrip("/"))
    return arrays


def rows(folder):
    dataset = demoprep.open(folder, n_step=3)
    return {
        "transitions": dataset[:],
        "steps": demoprep.open(folder, macros=False)[:],
        "clips": dataset.clips(3, stride=2)[:],
        "events": dataset.events(),
        "episodes": [episode.name for episode in dataset.episodes],
        "action_names": dataset.action_names,
        "enums": dataset.enums,
    }


def splits(folder):
    """The names of the validation episodes, for each share and seed."""
    dataset = demoprep.open(folder)
    names = {}
    for share in SHARES:
        for seed in SEEDS:
            _, validation = dataset.split(share, seed=seed)
            names[f"{share}-{seed}"] = [episode.name for episode in validation.episodes]
    return names


def orders(folder):
    """The indices that two seeded epochs give, alone and as the second of two ranks."""
    dataset = demoprep.open(folder)
    views = {shuffle: (dataset, shuffle) for shuffle in ("episodes", "transitions", "blocks")}
    views["clips"] = (dataset.clips(3), True)
    indices = {}
    for name, (view, shuffle) in views.items():
        for rank, world_size in (0, 1), (1, 2):
            batches = view.batches(
                8, shuffle=shuffle, seed=3, epochs=2, rank=rank, world_size=world_size
            )
            indices[f"{name}-{rank}"] = np.concatenate([batch.index for batch in batches])
    return indices


def contents(folder):
    """All that a dataset must go on giving, as arrays by path."""
    fingerprint = demoprep.open(folder).recipe.fingerprint
    parts = {"rows": rows(folder), "splits": splits(folder), "orders": orders(folder)}
    return arrays_of(parts | {"fingerprint": fingerprint})


def assert_gives(found, expected):
    """Every expected array is there, bit for bit. A later release may add others.

    Only a sampler's weights may differ in their last bits, as powers do between processors.
    """
    found = arrays_of(found)
    expected = arrays_of(expected)
    assert expected
    for path, array in expected.items():
        assert (found[path].dtype, found[path].shape) == (array.dtype, array.shape), path
        if path.endswith(("weight", "probability")):
            np.testing.assert_allclose(found[path], array, rtol=1e-6, err_msg=path)
        else:
            np.testing.assert_array_equal(found[path], array, path)
