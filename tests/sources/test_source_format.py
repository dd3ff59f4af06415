"""A format needs only its place in the list, and gets walking, archives and naming from `find`."""

import shutil
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import demoprep
from demoprep import Trajectory, UsageError
from demoprep.sources import find as find_module
from demoprep.sources.find import find
from demoprep.sources.recording import Recording, origin_at
from demoprep.sources.source_format import SourceFormat

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.

INDEX = "episodes.jsonl"


@dataclass(frozen=True)
class RewardRecording(Recording):
    """One tick with one reward. It writes only the abstract methods."""

    reward: int

    def load(self, warn):
        return Trajectory(self.origin.name, actions=[0], rewards=[self.reward])

    def signature(self):
        return str(self.reward)

    def image_digest(self):
        return ""


def find_indices(search):
    """One file holds many episodes, with a line for each."""
    for folder in search.folders:
        for index in folder.take(INDEX.__eq__).values():
            with index.open() as file:
                rewards = [int(line) for line in file]
            recordings = [
                RewardRecording(origin_at((*folder.path, f"episode_{number}")), reward)
                for number, reward in enumerate(rewards)
            ]
            search.add(folder.source, recordings)


@pytest.fixture(autouse=True)
def with_index_format(monkeypatch):
    index_format = SourceFormat(find_indices, suffixes=(".index",))
    formats = list(find_module.SOURCE_FORMATS)
    formats.insert(formats.index(find_module.VPT), index_format)
    monkeypatch.setattr(find_module, "SOURCE_FORMATS", formats)


def write_index(folder, rewards):
    folder.mkdir(parents=True)
    (folder / INDEX).write_text("".join(f"{reward}\n" for reward in rewards))


@pytest.mark.parametrize("archive", [None, "zip", "tar"])
def test_episodes_of_one_folder_keep_their_order(tmp_path, out, archive):
    source = tmp_path / "source"
    write_index(source / "b", range(2, 14))  # By name, episode_10 would come before episode_2.
    write_index(source / "a", range(2))
    if archive:
        source = shutil.make_archive(str(tmp_path / "packed"), archive, source)
    dataset = convert(source, out, strict=True)
    np.testing.assert_array_equal(dataset[:].raw_reward, range(14))


def test_later_formats_see_only_what_is_left(tmp_path):
    # MineRL would take this folder, once it is empty, for a download that failed.
    write_index(tmp_path / "MineRLTreechop-v0" / "emptied", [1])
    shared = tmp_path / "shared"
    write_index(shared, [2])
    (shared / "a.mp4").touch()
    (shared / "a.jsonl").touch()
    sources = find(tmp_path)
    assert list(sources.recordings) == ["emptied/episode_0", "a", "shared/episode_0"]
    assert not sources.skipped


def test_an_unknown_file_is_told_every_formats_suffixes(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(
        UsageError, match=r"no folder, \.tar, \.zip, \.hdf5, \.h5, \.index, \.mp4, .* or \.jsonl;"
    ):
        find(tmp_path / "notes.txt")
