"""Exports a dataset in Minari's documented HDF5 layout.

An export has one row for each step, labelled or not. Macro rows overlap, so they are left out. In a
segment dataset they do not overlap, and each takes the place of its steps.

Minari's own writer takes all the frames of an episode at once, which may not fit in memory.
"""

from pathlib import Path

import h5py
import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.schema import Fields
from demoprep.errors import MissingExtraError, writing
from demoprep.exporting.minari_folder import data_folder, root_and_id
from demoprep.pipeline.workers.progress import with_progress_bar
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.dataset import open as open_dataset
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.sources.minari.files import ACTIONS, OBSERVATIONS, TUPLE_PREFIX
from demoprep.store.frames import block_frames
from demoprep.store.sink import Sink
from demoprep.store.verify import check_bytes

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
        # An export has no checksums, so damage that got into it could never be found.
        for shard in reader_of(dataset).manifest.shards:
            check_bytes(dataset.path, shard)
        writer = _Writer(dataset)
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

    def __init__(self, dataset: Dataset) -> None:
        reader = reader_of(dataset)
        self._dataset = dataset
        self._records = reader.manifest.episodes
        self._stored = reader.stored
        self._spec = spec = reader.spec
        self._keeps_macros = spec.recipe.macros.mode == "segment" and bool(spec.macros)
        self.notes = [
            self._note_on_rows(),
            "An observation holds the newest frame, unchanged and unstacked. Rewards are shaped.",
        ]

        # Unlabelled steps get one more id, unless they are the null action, as with VPT.
        self._action_names = [*spec.primitives.names, *(spec.macros if self._keeps_macros else ())]
        self._unlabelled_id = spec.primitives.null_id
        has_unlabelled = any(record.labelled < record.steps for record in self._records)
        if has_unlabelled and self._unlabelled_id == UNLABELLED:
            self._unlabelled_id = len(self._action_names)
            self._action_names.append("unlabelled")
            self.notes.append(f"Unlabelled steps have the extra action {self._unlabelled_id}.")

        declared = minari_spaces.Declared(reader)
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
        id_space = action_space(self._spec, id_count=len(self._action_names))
        storage = MinariStorage.new(
            folder,
            observation_space=self._observations.space,
            action_space=self._controls.space if self._controls else id_space,
            jpeg_encoding=False,
        )
        row_count = 0
        count = len(self._records)
        # HDF5 must not see a failed write, so the sink holds the error back until `checked` ends.
        sink = Sink(folder / "main_data.hdf5")
        with sink.checked(), sink, h5py.File(sink, "w", track_order=True) as file:
            for number in with_progress_bar(range(count), count, "exporting", shown=True):
                with sink.checked():
                    row_count += self._write_episode(file.create_group(f"episode_{number}"), number)
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "total_episodes": count,
                "total_steps": row_count,
                "dataset_size": storage.get_size(),
                "description": " ".join(["Exported by demoprep.", *self.notes]),
                "action_names": self._action_names,
                "enums": self._dataset.enums,
                "demoprep_fingerprint": self._spec.recipe.fingerprint,
                **self._environment,
            }
        )
        return row_count

    def _write_episode(self, group: h5py.Group, number: int) -> int:
        """Write N rows and the N + 1 observations around them, and return N."""
        spec = self._spec
        record = self._records[number]
        rows = self._rows(number)
        controls = self._stored.read("controls", number, rows["step"])
        extras = self._stored.read("extras", number, rows["step"])

        if self._controls:
            _write_fields(group, ACTIONS, self._controls.leaves, spec.controls, controls)
        else:
            ids = np.where(rows["action"] == UNLABELLED, self._unlabelled_id, rows["action"])
            heads = [controls[name] for name in spec.primitives.heads]  # VPT has a second one.
            group[ACTIONS] = np.column_stack([ids, *heads]) if heads else ids
        group["rewards"] = rewards = rows["reward"]
        is_last_row = np.arange(len(rewards)) == len(rewards) - 1
        group["terminations"] = is_last_row & record.terminated
        group["truncations"] = is_last_row & (not record.terminated)

        infos = {name: rows[name] for name in ("duration", "raw_reward")}
        infos |= {f"controls/{name}": values for name, values in controls.items()}
        infos |= {f"extras/{name}": values for name, values in extras.items()}
        for name, values in infos.items():
            # Like the observations, the infos begin with the one that `reset` would give.
            group[f"infos/{name}"] = np.insert(values, 0, values=0, axis=0)

        observed = np.append(rows["step"], record.steps)
        observations = self._stored.read("obs", number, observed)
        leaves = self._observations.leaves
        _write_fields(group, OBSERVATIONS, leaves, spec.schema.observations, observations)
        for leaf in leaves:
            if leaf.name in spec.cameras:
                self._write_frames(group, leaf, number, observed)

        # HDF5 can store neither a NUL nor a lone surrogate.
        name = record.name.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
        group.attrs.update(id=number, total_steps=len(rewards), name=name)
        for statistic in ("sum", "mean", "std", "min", "max"):
            group.attrs[f"rewards_{statistic}"] = float(getattr(rewards, statistic)())
        return len(rewards)

    def _rows(self, number: int) -> Columns:
        """Return an episode's (N,) `ROW_TYPES`, such that each row begins where the last ended."""
        steps = self._stored.read("steps", number)
        count = len(steps["action"])
        steps |= {"step": np.arange(count), "duration": np.ones(count, np.int64)}
        if not self._keeps_macros:
            return steps
        rows = self._stored.episode_rows(number)
        is_gap = steps["action"] == UNLABELLED
        joined = {name: np.append(getattr(rows, name), steps[name][is_gap]) for name in ROW_TYPES}
        order = np.argsort(joined["step"])
        return {name: values[order] for name, values in joined.items()}

    def _write_frames(self, group: h5py.Group, leaf: Leaf, number: int, observed: Array) -> None:
        """Copy a camera's frames in blocks, so that memory stays flat."""
        shape = leaf.space.shape or ()  # A gray image may be declared without its channel.
        column = group.create_dataset(_path(OBSERVATIONS, leaf), (len(observed), *shape), "u1")
        block_size = block_frames(self._spec.cameras[leaf.name])
        for start in range(0, len(observed), block_size):
            block = slice(start, start + block_size)
            frames = self._stored.read_frames(leaf.name, number, observed[block])
            column[block] = frames.reshape(-1, *shape)

    def _note_on_rows(self) -> str:
        if self._keeps_macros:
            return (
                "Each row is a transition of this segment dataset; infos['duration'] has its steps."
            )
        if self._spec.macros:
            return "Each row is a step, without the macro rows, which overlap."
        return "Each row is a step."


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
