"""Exports a dataset in Minari's documented HDF5 layout.

Minari's own writer takes all the frames of an episode at once, which may not fit in memory.
"""

from pathlib import Path

import h5py
import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.schema import Fields
from demoprep.errors import MissingExtraError, writing
from demoprep.exporting.episodes import Episode, Export
from demoprep.exporting.minari_folder import data_folder, root_and_id
from demoprep.reader.dataset import open as open_dataset
from demoprep.shaping.macros import UNLABELLED
from demoprep.sources.minari.files import ACTIONS, OBSERVATIONS, TUPLE_PREFIX
from demoprep.store.sink import Sink

try:
    import minari

    # Minari imports this only when it writes. Here a missing dependency of it shows at once.
    import minari.dataset._storages.hdf5_storage
    from minari.dataset.minari_storage import MinariStorage

    from demoprep.exporting import minari_spaces
    from demoprep.interop._spaces import action_space
    from demoprep.sources.minari.layout import Leaf
except ImportError:
    raise MissingExtraError("minari") from None


def export_minari(source: Path, out: Path) -> str:
    """Write the dataset in `source` to the folder `out`, and return a summary for the user."""
    root, dataset_id = root_and_id(out)
    with open_dataset(source) as dataset:
        writer = _Writer(Export(dataset))
        with writing(root / dataset_id), data_folder(root, dataset_id) as folder:
            row_count = writer.write(folder, dataset_id)
    episodes = counted(len(dataset.episodes), "episode")
    lines = [
        f"Wrote {root / dataset_id}: {episodes}, {row_count:,} rows",
        *(f"  {note}" for note in writer.notes),
        f"Load it with MINARI_DATASETS_PATH={root} and minari.load_dataset({dataset_id!r})",
    ]
    return "\n".join(lines)


class _Writer:
    """Settles the spaces and the environment, and writes the episodes in them.

    Attributes:
        notes: Sentences on what the export holds, for the summary and for Minari's description.
    """

    def __init__(self, export: Export) -> None:
        self._export = export
        self.notes = [
            _note_on_rows(export),
            "An observation holds the newest frame, unchanged and unstacked. Rewards are shaped.",
        ]

        # Unlabelled steps get one more id, unless they are the null action, as with VPT.
        self._action_names = list(export.action_names)
        self._unlabelled_id = export.spec.primitives.null_id
        has_unlabelled = any(one.labelled < one.steps for one in export.manifest.episodes)
        if has_unlabelled and self._unlabelled_id == UNLABELLED:
            self._unlabelled_id = len(self._action_names)
            self._action_names.append("unlabelled")
            self.notes.append(f"Unlabelled steps have the extra action {self._unlabelled_id}.")

        declared = minari_spaces.Declared(export)
        self._observations = declared.observations()
        self._controls = declared.actions(id_count=len(self._action_names))
        # An environment is named only if a policy that is trained on the export can play in it.
        self._environment = declared.environment()
        trees = [self._observations, self._controls]
        if self._environment and not all(tree and tree.is_as_declared for tree in trees):
            self._environment = {}
            self.notes.append(
                "It has no env_spec, because its spaces are not the environment's; to keep that, "
                "convert with --recipe raw and the frames as they are."
            )

    def write(self, folder: Path, dataset_id: str) -> int:
        """Write the episodes and the metadata into a new folder, and return the number of rows."""
        dataset = self._export.dataset
        id_space = action_space(self._export.spec, id_count=len(self._action_names))
        storage = MinariStorage.new(
            folder,
            observation_space=self._observations.space,
            action_space=self._controls.space if self._controls else id_space,
            jpeg_encoding=False,
        )
        row_count = 0
        # HDF5 must not see a failed write, so the sink holds the error back until `checked` ends.
        sink = Sink(folder / "main_data.hdf5")
        with sink.checked(), sink, h5py.File(sink, "w", track_order=True) as file:
            for episode in self._export.episodes():
                with sink.checked():
                    self._write_episode(file.create_group(f"episode_{episode.number}"), episode)
                row_count += len(episode.rows["step"])
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "total_episodes": len(dataset.episodes),
                "total_steps": row_count,
                "dataset_size": storage.get_size(),
                "description": " ".join(["Exported by demoprep.", *self.notes]),
                "action_names": self._action_names,
                "enums": dataset.enums,
                "demoprep_fingerprint": dataset.recipe.fingerprint,
                **self._environment,
            }
        )
        return row_count

    def _write_episode(self, group: h5py.Group, episode: Episode) -> None:
        spec = self._export.spec
        rewards = episode.rows["reward"]
        if self._controls:
            _write_fields(group, ACTIONS, self._controls.leaves, spec.controls, episode.controls)
        else:
            group[ACTIONS] = self._ids(episode)
        group["rewards"] = rewards
        is_last_row = np.arange(len(rewards)) == len(rewards) - 1
        group["terminations"] = is_last_row & episode.record.terminated
        group["truncations"] = is_last_row & (not episode.record.terminated)

        infos = {name: episode.rows[name] for name in ("duration", "raw_reward")}
        infos |= {f"controls/{name}": values for name, values in episode.controls.items()}
        infos |= {f"extras/{name}": values for name, values in episode.extras.items()}
        for name, values in infos.items():
            # Like the observations, the infos begin with the one that `reset` would give.
            group[f"infos/{name}"] = np.insert(values, 0, values=0, axis=0)

        leaves = self._observations.leaves
        _write_fields(group, OBSERVATIONS, leaves, spec.schema.observations, episode.observations)
        for leaf in leaves:
            if leaf.name in spec.cameras:
                self._write_frames(group, episode, leaf)

        group.attrs.update(id=episode.number, total_steps=len(rewards), name=episode.record.name)
        for statistic in ("sum", "mean", "std", "min", "max"):
            group.attrs[f"rewards_{statistic}"] = float(getattr(rewards, statistic)())

    def _ids(self, episode: Episode) -> Array:
        """Return (N,) ids, or (N, 2) if an action has a second head, as VPT's has."""
        actions = episode.rows["action"]
        ids = np.where(actions == UNLABELLED, self._unlabelled_id, actions)
        heads = [episode.controls[name] for name in self._export.spec.primitives.heads]
        return np.column_stack([ids, *heads]) if heads else ids

    def _write_frames(self, group: h5py.Group, episode: Episode, leaf: Leaf) -> None:
        shape = leaf.space.shape or ()  # A gray image may be declared without its channel.
        path = _path(OBSERVATIONS, leaf)
        column = group.create_dataset(path, (len(episode.observed), *shape), dtype="u1")
        for block, frames in self._export.frame_blocks(episode, leaf.name):
            column[block] = frames.reshape(-1, *shape)


def _write_fields(
    group: h5py.Group, root: str, leaves: list[Leaf], fields: Fields, columns: Columns
) -> None:
    """Write each field's (N, ...) column at its place in the tree. A camera is no field."""
    if not leaves:
        group.create_group(root)
    for leaf in leaves:
        if leaf.name in fields:
            values = minari_spaces.in_space(leaf, fields[leaf.name], columns[leaf.name])
            is_text = values.dtype.kind == "U"
            group[_path(root, leaf)] = values.astype(h5py.string_dtype()) if is_text else values


def _path(root: str, leaf: Leaf) -> str:
    keys = [f"{TUPLE_PREFIX}{key}" if isinstance(key, int) else key for key in leaf.keys]
    return "/".join([root, *keys])


def _note_on_rows(export: Export) -> str:
    if export.keeps_macros:
        return "Each row is a transition of this segment dataset; infos['duration'] has its steps."
    if export.spec.macros:
        return "Each row is a step, without the macro rows, which overlap."
    return "Each row is a step."
