"""Exports a dataset in Minari's documented HDF5 layout.

An export has one row for each step, labelled or not. Macro rows overlap, so they are left out. In a
segment dataset they do not overlap, and each takes the place of its steps.

Minari needs the observation after each row. So an episode that has no closing observation loses its
last step, unless it is terminated.

Minari's own writer takes all the frames of an episode at once, which may not fit in memory.

An export converts back with the same frames, ids and rewards. Its enums come back as their codes,
and its ids without their names. Each episode has its `name` as an attribute.
"""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.schema import Fields
from demoprep.errors import MissingExtraError, UsageError
from demoprep.exporting.minari.folder import DATA_FOLDER, mark_namespaces, root_and_id
from demoprep.exporting.writer import Written, frame_blocks, storable, with_every_field
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.sources.minari.files import ACTIONS, OBSERVATIONS, TUPLE_PREFIX
from demoprep.store.sink import Sink

try:
    import minari

    # Minari imports this only when it writes. Here a missing dependency of it shows at once.
    import minari.dataset._storages.hdf5_storage
    from minari.dataset.minari_storage import MinariStorage

    from demoprep.exporting.minari.spaces import Declared, in_space
    from demoprep.interop._spaces import action_space
    from demoprep.sources.minari.layout import Leaf
except ImportError:
    raise MissingExtraError("minari") from None


class MinariWriter:
    """The `Writer` that settles the spaces and the environment, and writes episodes in them."""

    def __init__(self, dataset: Dataset, out: Path) -> None:
        self._root, self._dataset_id = root_and_id(out)
        reader = reader_of(dataset)
        self._dataset = dataset
        self._records = reader.records
        self._stored = reader.stored
        self._whole = with_every_field(reader)
        self._spec = spec = reader.spec
        self._keeps_macros = spec.recipe.macros.mode == "segment" and bool(dataset.macros)
        self._notes = [
            self._note_on_rows(),
            "An observation holds the newest frame, unchanged and unstacked. Rewards are shaped.",
        ]
        if cut := sum(record.steps_in_rows < record.steps for record in self._records):
            self._notes.append(
                f"The last step is left out of {counted(cut, 'episode')}, since no observation "
                "follows it."
            )

        # Unlabelled steps get one more id, unless they are the null action, as with VPT.
        self._action_names = [*spec.primitives.names, *(spec.macros if self._keeps_macros else ())]
        self._unlabelled_id = spec.primitives.null_id
        has_unlabelled = any(record.labelled < record.steps_in_rows for record in self._records)
        if has_unlabelled and self._unlabelled_id == UNLABELLED:
            self._unlabelled_id = len(self._action_names)
            self._action_names.append("unlabelled")
            self._notes.append(f"Unlabelled steps have the extra action {self._unlabelled_id}.")

        declared = Declared(reader)
        self._observations = declared.observations()
        self._controls = declared.actions(id_count=len(self._action_names))
        # An environment is named only if a policy that is trained on the export can play in it.
        self._environment = declared.environment()
        trees = [self._observations, self._controls]
        if self._environment and not all(tree and tree.is_as_declared for tree in trees):
            self._environment = {}
            self._notes.append(
                "It has no env_spec, because its spaces are not the environment's; to keep that, "
                "convert with --recipe raw and the frames as they are."
            )

    def write(self, folder: Path, episodes: Iterable[int]) -> Written:
        id_space = action_space(self._spec, id_count=len(self._action_names))
        storage = MinariStorage.new(
            folder / DATA_FOLDER,
            observation_space=self._observations.space,
            action_space=self._controls.space if self._controls else id_space,
            jpeg_encoding=False,
        )
        lengths = self._write_episodes(folder / DATA_FOLDER / "main_data.hdf5", episodes)
        storage.update_metadata(
            {
                "dataset_id": self._dataset_id,
                "minari_version": minari.__version__,
                "total_episodes": len(lengths),
                "total_steps": sum(lengths),
                "dataset_size": storage.get_size(),
                "description": " ".join(["Exported by demoprep.", *self._notes]),
                "action_names": self._action_names,
                "enums": self._dataset.enums,
                "demoprep_cameras": list(self._dataset.cameras),
                "demoprep_fingerprint": self._spec.recipe.fingerprint,
                **self._environment,
            }
        )
        mark_namespaces(self._root, self._dataset_id)
        call = f"minari.load_dataset({self._dataset_id!r})"
        return Written(
            episodes=len(lengths),
            rows=sum(lengths),
            notes=self._notes,
            how_to_load=f"Load it with MINARI_DATASETS_PATH={self._root} and {call}",
        )

    def _write_episodes(self, path: Path, episodes: Iterable[int]) -> list[int]:
        """Write the episodes that have a row, and return how many each has."""
        lengths: list[int] = []
        # HDF5 must not see a failed write, so the sink holds the error back until `checked` ends.
        sink = Sink(path)
        with sink.checked(), sink, h5py.File(sink, "w", track_order=True) as file:
            for number in episodes:
                rows = self._rows(number)
                if not len(rows["step"]):
                    continue
                with sink.checked():
                    group = file.create_group(f"episode_{len(lengths)}")
                    group.attrs["id"] = len(lengths)
                    self._write_episode(group, number, rows)
                lengths.append(len(rows["step"]))
        if not lengths:
            raise UsageError(
                "no step has an observation after it, which Minari needs; export to LeRobot"
            )
        return lengths

    def _write_episode(self, group: h5py.Group, number: int, rows: Columns) -> None:
        """Write N rows and the N + 1 observations around them."""
        spec = self._spec
        record = self._records[number]
        controls = self._stored.read("controls", number, rows["step"])
        extras = self._stored.read("extras", number, rows["step"])

        if self._controls:
            _write_fields(group, ACTIONS, self._controls.leaves, spec.controls, controls)
        else:
            ids = np.where(rows["action"] == UNLABELLED, self._unlabelled_id, rows["action"])
            every_control = self._whole.read("controls", number, rows["step"])
            heads = [every_control[name] for name in spec.primitives.heads]  # VPT has a second one.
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

        observed = np.append(0, rows["step"] + rows["duration"])
        observations = self._stored.read("obs", number, observed)
        leaves = self._observations.leaves
        _write_fields(group, OBSERVATIONS, leaves, spec.schema.observations, observations)
        for leaf in leaves:
            if leaf.name in spec.cameras:
                self._write_frames(group, leaf, number, observed)

        group.attrs.update(total_steps=len(rewards), name=storable(record.name))
        for statistic in ("sum", "mean", "std", "min", "max"):
            group.attrs[f"rewards_{statistic}"] = float(getattr(rewards, statistic)())

    def _rows(self, number: int) -> Columns:
        """Return an episode's (N,) `ROW_TYPES`, such that each row begins where the last ended."""
        count = self._records[number].steps_in_rows
        steps = self._stored.read("steps", number, np.arange(count))
        steps |= {"step": np.arange(count), "duration": np.ones(count, np.int64)}
        if not self._keeps_macros:
            return steps
        rows = self._stored.episode_rows(number)
        is_gap = steps["action"] == UNLABELLED
        joined = {name: np.append(getattr(rows, name), steps[name][is_gap]) for name in ROW_TYPES}
        order = np.argsort(joined["step"])
        return {name: values[order] for name, values in joined.items()}

    def _write_frames(self, group: h5py.Group, leaf: Leaf, number: int, observed: Array) -> None:
        shape = leaf.space.shape or ()  # A gray image may be declared without its channel.
        column = group.create_dataset(_path(OBSERVATIONS, leaf), (len(observed), *shape), "u1")
        start = 0
        for frames in frame_blocks(self._stored, leaf.name, number, observed):
            column[start : start + len(frames)] = frames.reshape(-1, *shape)
            start += len(frames)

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
            values = in_space(leaf, fields[leaf.name], columns[leaf.name])
            is_text = values.dtype.kind == "U"
            group[_path(root, leaf)] = values.astype(h5py.string_dtype()) if is_text else values


def _path(root: str, leaf: Leaf) -> str:
    keys = [f"{TUPLE_PREFIX}{key}" if isinstance(key, int) else key for key in leaf.keys]
    return "/".join([root, *keys])
