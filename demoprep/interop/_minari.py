"""Exports a dataset to Minari, for `demoprep export`.

The export has one row for each step. Macro rows overlap, which Minari cannot hold, so they are left
out. In a segment dataset they do not overlap, and are kept. Minari has no gaps either, so an
unlabelled step gets a row too.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.minecraft import CAMERA_CLASS, POV
from demoprep.data.schema import Fields
from demoprep.errors import MissingExtraError, writing
from demoprep.interop._minari_target import Target
from demoprep.pipeline.progress import with_progress_bar
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.dataset import open as open_dataset
from demoprep.shaping.actions.ids import GivenIds
from demoprep.shaping.actions.vpt import VptHeads
from demoprep.shaping.macros import UNLABELLED
from demoprep.sources.minari.files import ACTIONS, OBSERVATIONS, TUPLE_PREFIX
from demoprep.store.frames import block_frames
from demoprep.store.sink import Sink
from demoprep.store.verify import check_bytes

try:
    import minari

    # Minari imports this only when it writes. Here a missing dependency of it shows at once.
    import minari.dataset._storages.hdf5_storage
    from minari.dataset.minari_storage import MinariStorage

    from demoprep.interop._minari_spaces import ExportSpaces, Tree, in_space
    from demoprep.interop._spaces import action_space
    from demoprep.sources.minari.layout import Leaf
except ImportError:
    raise MissingExtraError("minari") from None

_VPT_NULL_ACTION = 0


def export_minari(source: Path, out: Path) -> str:
    """Write the dataset in `source` to the folder `out`, and return a summary for the user."""
    target = Target.at(out)
    with open_dataset(source) as dataset:
        keeps_macros = dataset.recipe.macros.mode == "segment" and bool(dataset.macros)

    with open_dataset(source, macros=keeps_macros) as dataset:
        # The export has no checksums, so damage that got into it could never be found.
        for shard in reader_of(dataset).manifest.shards:
            check_bytes(dataset.path, shard)
        writer = _MinariWriter(dataset, keeps_macros=keeps_macros)
        with writing(target.folder), target.data_folder() as folder:
            row_count = writer.write(folder, dataset_id=target.dataset_id)
        episodes = counted(len(dataset.episodes), "episode")

    lines = [f"Wrote {target.folder}: {episodes}, {row_count:,} rows"]
    lines += [f"  {note}" for note in writer.notes]
    lines.append(
        f"Load it with MINARI_DATASETS_PATH={target.root} and "
        f"minari.load_dataset({target.dataset_id!r})"
    )
    return "\n".join(lines)


@dataclass(frozen=True)
class _EpisodeRows:
    """The N rows that one episode has in the export, in order. Each begins where the last ended.

    Attributes:
        step, duration, action, reward, raw_reward: (N,), as in a batch.
        location: Where the episode is stored, which the reader needs to read its other fields.
    """

    step: Array
    duration: Array
    action: Array
    reward: Array
    raw_reward: Array
    location: Array

    def __len__(self) -> int:
        return len(self.step)


class _MinariWriter:
    """Writes a dataset in Minari's documented HDF5 layout.

    Minari's own writer takes all the frames of an episode at once, which may not fit in memory.

    Attributes:
        notes: Sentences on what the export holds, for the summary and for Minari's description.
    """

    def __init__(self, dataset: Dataset, *, keeps_macros: bool) -> None:
        reader = reader_of(dataset)
        self._dataset = dataset
        self._spec = reader.spec
        self._stored = reader.stored
        self._is_vpt = isinstance(self._spec.primitives, VptHeads)
        self._action_names = list(dataset.action_names)
        self.notes = [
            _note_on_rows(keeps_macros=keeps_macros, has_macros=bool(self._spec.macros)),
            "An observation holds the newest frame, unchanged and unstacked. Rewards are shaped.",
        ]

        # Unlabelled steps get one more id. VPT needs none, because there they are the null action.
        self._unlabelled_id = len(dataset.action_names)
        episodes = reader.manifest.episodes
        has_unlabelled = any(episode.labelled < episode.steps for episode in episodes)
        if has_unlabelled and not self._is_vpt:
            self._action_names.append("unlabelled")
            self.notes.append(f"Unlabelled steps have the extra action {self._unlabelled_id}.")

        export_spaces = ExportSpaces(dataset)
        self._observations = export_spaces.observations()
        self._recorded_actions = self._actions_without_ids(export_spaces)
        self._environment = self._true_environment(export_spaces)

    def write(self, folder: Path, *, dataset_id: str) -> int:
        """Write the episodes and the metadata into a new folder, and return the number of rows."""
        id_space = action_space(self._spec, id_count=len(self._action_names))
        storage = MinariStorage.new(
            folder,
            observation_space=self._observations.space,
            action_space=self._recorded_actions.space if self._recorded_actions else id_space,
            jpeg_encoding=False,
        )
        row_count = self._write_episodes(folder / "main_data.hdf5")
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "total_episodes": len(self._dataset.episodes),
                "total_steps": row_count,
                "dataset_size": storage.get_size(),
                "description": " ".join(["Exported by demoprep.", *self.notes]),
                "action_names": self._action_names,
                "enums": self._dataset.enums,
                "demoprep_fingerprint": self._dataset.recipe.fingerprint,
                **self._environment,
            }
        )
        return row_count

    def _actions_without_ids(self, export_spaces: ExportSpaces) -> Tree | None:
        """Return the tree of the controls if they are the actions, and None if the ids are."""
        if self._spec.has_raw_actions:
            return export_spaces.recorded_actions()
        has_given_ids = isinstance(self._spec.primitives, GivenIds)
        has_other_ids = len(self._action_names) > len(self._spec.primitives.names)
        has_declared_count = len(self._action_names) == export_spaces.declared_id_count()
        if not has_given_ids or has_other_ids or not has_declared_count:
            return None
        tree = export_spaces.recorded_actions()
        return tree if tree.is_as_declared else None

    def _true_environment(self, export_spaces: ExportSpaces) -> dict[str, Any]:
        """Return the sources' environment if a policy trained on the export can play in it."""
        environment = export_spaces.environment()
        trees = [self._observations, self._recorded_actions]
        has_same_spaces = all(tree and tree.is_as_declared for tree in trees)
        if environment and not has_same_spaces:
            self.notes.append(
                "It has no env_spec, because its spaces are not the environment's; to keep that, "
                "convert with --recipe raw and the frames as they are."
            )
            return {}
        return environment

    def _write_episodes(self, path: Path) -> int:
        count = len(self._dataset.episodes)
        row_count = 0
        # HDF5 must not see a failed write, so the sink holds the error back until `checked` ends.
        sink = Sink(path)
        with sink.checked(), sink, h5py.File(sink, "w", track_order=True) as file:
            for number in with_progress_bar(range(count), count, "exporting", shown=True):
                with sink.checked():
                    group = file.create_group(f"episode_{number}")
                    row_count += self._write_episode(group, number)
        return row_count

    def _write_episode(self, group: h5py.Group, number: int) -> int:
        """Write N rows and the N + 1 observations around them, and return N."""
        episode = self._dataset.episodes[number]
        rows = self._episode_rows(number)

        is_last_row = np.arange(len(rows)) == len(rows) - 1
        controls = self._stored.controls(rows.location, rows.step)
        if self._recorded_actions:
            _write_fields(group, ACTIONS, self._recorded_actions, self._spec.controls, controls)
        else:
            group[ACTIONS] = self._ids(rows, controls)
        group["rewards"] = rows.reward
        group["terminations"] = is_last_row & episode.terminated
        group["truncations"] = is_last_row & (not episode.terminated)
        # Like the observations, the infos begin with the one that `reset` would give.
        infos = {"duration": rows.duration, "raw_reward": rows.raw_reward}
        for name, values in controls.items():
            infos[f"controls/{name}"] = values
        for name, values in self._stored.extras(rows.location, rows.step).items():
            infos[f"extras/{name}"] = values
        for name, values in infos.items():
            group[f"infos/{name}"] = np.insert(values, 0, values=0, axis=0)

        observed_steps = np.append(rows.step, episode.steps)
        observations = self._stored.observations(rows.location, observed_steps)
        fields = self._spec.schema.observations
        _write_fields(group, OBSERVATIONS, self._observations, fields, observations)
        self._write_frames(group, number, observed_steps)

        group.attrs.update(
            id=number,
            total_steps=len(rows),
            name=episode.name,
            rewards_sum=float(rows.reward.sum()),
            rewards_mean=float(rows.reward.mean()),
            rewards_std=float(rows.reward.std()),
            rewards_min=float(rows.reward.min()),
            rewards_max=float(rows.reward.max()),
        )
        return len(rows)

    def _episode_rows(self, number: int) -> _EpisodeRows:
        """Merge an episode's rows with the unlabelled steps that lie between them."""
        stop = self._stored.row_ends[number]
        start = stop - self._stored.row_counts[number]
        rows = self._stored.rows(np.arange(start, stop))
        steps = self._stored.every_step(number)
        is_unlabelled = steps.action == UNLABELLED
        order = np.argsort(np.concatenate([rows.step, steps.step[is_unlabelled]]))

        def merged(row_column: Array, step_column: Array) -> Array:
            column: Array = np.concatenate([row_column, step_column[is_unlabelled]])[order]
            return column

        return _EpisodeRows(
            step=merged(rows.step, steps.step),
            duration=merged(rows.duration, steps.duration),
            action=merged(rows.action, steps.action),
            reward=merged(rows.reward, steps.reward),
            raw_reward=merged(rows.raw_reward, steps.raw_reward),
            # Every step has the episode's location, so the first serves for any number of rows.
            location=steps.location[:, :1],
        )

    def _ids(self, rows: _EpisodeRows, controls: Columns) -> Array:
        """Return (N,) ids, or for VPT (N, 2) pairs of an id and a camera class."""
        is_unlabelled = rows.action == UNLABELLED
        if not self._is_vpt:
            return np.where(is_unlabelled, self._unlabelled_id, rows.action)
        ids = np.where(is_unlabelled, _VPT_NULL_ACTION, rows.action)
        return np.column_stack([ids, controls[CAMERA_CLASS]])

    def _write_frames(self, group: h5py.Group, number: int, steps: Array) -> None:
        """Copy the frames of these steps a block at a time, so that memory stays flat."""
        frame_shape = self._spec.frame
        if not frame_shape:
            return
        leaf = next(leaf for leaf in self._observations.leaves if leaf.name == POV)
        shape = leaf.space.shape or ()  # A gray image may be declared without its channel.
        frames = group.create_dataset(_path(OBSERVATIONS, leaf), (len(steps), *shape), dtype="u1")
        block_size = block_frames(frame_shape)
        for start in range(0, len(steps), block_size):
            block = slice(start, start + block_size)
            frames[block] = self._stored.single_frames(number, steps[block]).reshape(-1, *shape)


def _write_fields(
    group: h5py.Group, root: str, tree: Tree, fields: Fields, columns: Columns
) -> None:
    """Write each field's (N, ...) column at its place in the tree. The frames are no field."""
    if not tree.leaves:
        group.create_group(root)
    for leaf in tree.leaves:
        if leaf.name in fields:
            values = in_space(leaf, fields[leaf.name], columns[leaf.name])
            is_text = values.dtype.kind == "U"
            group[_path(root, leaf)] = values.astype(h5py.string_dtype()) if is_text else values


def _path(root: str, leaf: Leaf) -> str:
    keys = [f"{TUPLE_PREFIX}{key}" if isinstance(key, int) else key for key in leaf.keys]
    return "/".join([root, *keys])


def _note_on_rows(*, keeps_macros: bool, has_macros: bool) -> str:
    if keeps_macros:
        return "Each row is a transition of this segment dataset; infos['duration'] has its steps."
    if has_macros:
        return "Each row is a step, without the macro rows, which overlap."
    return "Each row is a step."
