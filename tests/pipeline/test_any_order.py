"""Conversions, appends, filters, merges, overwrites, kills and damage, in any order.

The model is a dict of trajectories for each folder. After every command a folder is its old model
or its new one: every value, the meaning of every id and code, and every episode's side of a split.
A command may be refused only where the model gives a reason, and must then have changed nothing.
"""

import functools
import itertools
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from crashes import Crash, failing_from
from helpers import cli, flip_bit, hashes
from hypothesis import event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import demoprep
from demoprep import DatasetError, DemoprepError, Recipe, Trajectory, UsageError

BUTTONS = ("attack", "forward", "jump")
SPLITS = [(0.3, 0), (0.5, 1), (0.5, 2)]
MIN_RETURN = 4
SHARD_SIZE = 4000  # This holds two or three episodes.


convert = functools.partial(demoprep.convert, shard_size=SHARD_SIZE)


def recording(number, name=None, group=None):
    """Its return is its number. Only every fifth one jumps, and the commonest action varies."""
    ticks = 4 + number % 3
    pressed = ["", "attack", "forward", *[BUTTONS[number % 2]] * (ticks - 3)]
    if number % 5 == 4:
        pressed[-1] = "jump"
    frames = np.zeros((ticks + 1, 2, 2, 3), np.uint8)
    frames[:, :, 0] = number + 1
    frames[:, :, 1] = np.arange(ticks + 1)[:, None, None]
    return Trajectory(
        name or f"run-{number}",
        {button: [int(one == button) for one in pressed] for button in BUTTONS},
        [0] * (ticks - 1) + [number],
        frames,
        {
            "time": 1_700_000_000 + number + np.arange(ticks + 1) / 20,
            "biome": [("plains", "forest", "desert")[number % 3]] * (ticks + 1),
        },
        extras={"serial": 2**60 + 100 * number + np.arange(ticks)},
        group=group,
    )


@dataclass(frozen=True, eq=False)
class Episode:
    """A trajectory, and a name for all that must stay on its side of a split."""

    run: Trajectory
    family: str


def make_pool():
    runs = [recording(number) for number in range(10)]
    mirror = runs[6].replace(name="mirror", frames=runs[6].frames[:, :, ::-1])
    episodes = [Episode(run, run.name) for run in runs]
    episodes += [Episode(recording(5, name="twin"), "run-5"), Episode(mirror, "run-6")]
    episodes += [Episode(recording(number, group="alice/day1"), "alice") for number in (10, 11)]
    episodes += [Episode(runs[7][1:], "run-7")]  # It alone has no idle tick.
    return {episode.run.name: episode for episode in episodes}


POOL = make_pool()


@dataclass(frozen=True)
class Model:
    """What a folder must hold. The last three are learnt from the dataset when it is made."""

    episodes: dict[str, Episode]
    min_return: int | None = None
    left_out: frozenset[str] = frozenset()
    ids: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    sides: dict[tuple, bool] = field(default_factory=dict)

    @property
    def families(self):
        return {episode.family for episode in self.episodes.values()}


def action_names(run):
    """No tick presses more than one button."""
    return [
        next((button for button in BUTTONS if run.actions[button][tick]), "noop")
        for tick in range(len(run))
    ]


def presses(episodes):
    return {name for episode in episodes.values() for name in action_names(episode.run)}


def is_poor(episode):
    return episode.run.rewards.sum() < MIN_RETURN


def sides_of(dataset):
    """Whether each episode is for validation, by (name, share, seed), where there is a split."""
    sides = {}
    for share, seed in SPLITS:
        with suppress(UsageError):
            _, validation = dataset.split(share, seed=seed)
            held = {episode.name for episode in validation.episodes}
            sides |= {(one.name, share, seed): one.name in held for one in dataset.episodes}
    return sides


def check_rows(dataset, episodes):
    assert [episode.name for episode in dataset.episodes] == list(episodes)
    all_rows = dataset[:]
    for number, episode in enumerate(episodes.values()):
        run = episode.run
        rows = dataset[np.flatnonzero(all_rows.episode == number)]
        assert np.array_equal(rows.obs["pov"][:, -1], np.asarray(run.frames)[:-1])
        assert np.array_equal(rows.next_obs["time"], run.observations["time"][1:])
        assert np.array_equal(rows.extras["serial"], run.extras["serial"])
        assert np.array_equal(rows.reward, run.rewards)
        biomes = [dataset.enums["biome"][code] for code in rows.obs["biome"]]
        assert biomes == run.observations["biome"][:-1].tolist()
        for tick, action in enumerate(rows.action):
            pressed = [button for button in BUTTONS if run.actions[button][tick]]
            assert dataset.action_names[action] == (pressed[0] if pressed else "noop")
            assert [button for button in BUTTONS if rows.controls[button][tick]] == pressed


def as_it_is(folder, model):
    """Check the folder against the model's episodes, and return the model with all it shows."""
    with demoprep.open(folder) as dataset:
        check_rows(dataset, model.episodes)
        sides = sides_of(dataset)
        found = replace(
            model, ids=tuple(dataset.action_names), codes=dataset.enums["biome"], sides=sides
        )
    family_sides = {}
    for (name, *split), side in sides.items():
        assert family_sides.setdefault((model.episodes[name].family, *split), side) == side
    return found


def state_of(folder):
    """Every byte in the folder. While they stay, it need not be checked again."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_inherited(new, old, *, ids=True, sides=True, renamed=str):
    if ids:
        assert new.ids[: len(old.ids)] == old.ids
        assert new.codes[: len(old.codes)] == old.codes
    if sides:
        for (name, *split), side in old.sides.items():
            assert new.sides.get((renamed(name), *split), side) == side


FOLDERS = st.sampled_from("abc")
NAMES = st.lists(st.sampled_from(sorted(POOL)), min_size=1, max_size=6, unique=True)
KILLS = st.none() | st.integers(0, 30)
NOT_GIVEN = "not given"
MIN_RETURNS = st.sampled_from([NOT_GIVEN, NOT_GIVEN, MIN_RETURN, None])


def filtering(min_return, **others):
    if min_return != NOT_GIVEN:
        others["min_return"] = min_return
    return Recipe(episodes=others) if others else None


def has_datasets(machine):
    return bool(machine.models)


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.models = {}
        self.backups = {}
        self.serials = itertools.count()
        self.checked = {}

    def teardown(self):
        shutil.rmtree(self.root)

    def draw_folder(self, data):
        return data.draw(st.sampled_from(sorted(self.models)))

    def carry_out(self, label, target, command, new, *, kill, may_refuse=False, resumes=True):
        """Run `command(out)`, which must give the model `new`, or be refused if that is None.

        A killed command leaves the old dataset or the new one, and then runs again if it `resumes`.
        """
        out = self.root / target
        old = self.models.get(target)
        before = hashes(out)
        try:
            if kill is not None:
                with suppress(Crash), failing_from(kill):
                    command(out).close()
                if hashes(out).get("manifest.json") != before.get("manifest.json"):
                    event(f"{label}: killed after the commit, or not at all")
                    self.models[target] = as_it_is(out, new)
                    return self.models[target]
                if old:
                    assert as_it_is(out, old) == old
                    if not resumes:
                        event(f"{label}: killed and left")
                        return None
            command(out).close()
        except DemoprepError:
            if new and not may_refuse:
                raise
            event(f"{label}: refused")
            assert hashes(out) == before
            return None
        event(f"{label}: done")
        assert new
        self.models[target] = as_it_is(out, new)
        self.checked[target] = (state_of(out), self.models[target])
        return self.models[target]

    @initialize(names=NAMES)
    def begin(self, names):
        self.convert("a", names, NOT_GIVEN, "none", kill=None, resumes=True)

    @rule(
        target_folder=FOLDERS,
        names=NAMES,
        min_return=MIN_RETURNS,
        compression=st.sampled_from(["none", "gzip"]),
        kill=KILLS,
        resumes=st.booleans(),
    )
    def convert(self, target_folder, names, min_return, compression, kill, resumes):
        is_filtered = min_return == MIN_RETURN
        poor = frozenset(name for name in names if is_filtered and is_poor(POOL[name]))
        episodes = {name: POOL[name] for name in names if name not in poor}
        new = Model(episodes, MIN_RETURN if is_filtered else None, poor) if episodes else None

        def command(out):
            runs = [POOL[name].run for name in names]
            recipe = filtering(min_return)
            return convert(runs, out, recipe, compression=compression, overwrite=True)

        if self.carry_out("convert", target_folder, command, new, kill=kill, resumes=resumes):
            self.backups.pop(target_folder, None)

    @precondition(has_datasets)
    @rule(data=st.data(), names=NAMES)
    def convert_without_overwrite(self, data, names):
        """It never changes the dataset. It passes only if it asks for what is there."""
        folder = self.draw_folder(data)
        model = self.models[folder]
        runs = [POOL[name].run for name in names]
        same = model if list(model.episodes) == names else None

        def command(out):
            return convert(runs, out)

        found = self.carry_out("rerun", folder, command, same, kill=None, may_refuse=True)
        assert found in (None, model)

    @precondition(has_datasets)
    @rule(data=st.data(), names=NAMES, min_return=MIN_RETURNS, kill=KILLS, resumes=st.booleans())
    def append(self, data, names, min_return, kill, resumes):
        folder = self.draw_folder(data)
        offered = {name: POOL[name] for name in names}
        runs = [episode.run for episode in offered.values()]
        self.append_to(folder, offered, runs, min_return, kill=kill, resumes=resumes)

    @precondition(lambda machine: len(machine.models) > 1)
    @rule(data=st.data(), min_return=MIN_RETURNS, kill=KILLS)
    def append_dataset(self, data, min_return, kill):
        folder, other = data.draw(st.permutations(sorted(self.models)))[:2]
        source = self.models[other]
        before = self.models[folder]
        grown = self.append_to(
            folder, source.episodes, self.root / other, min_return, kill=kill, source=source
        )
        if grown and len(grown.episodes) > len(before.episodes):
            check_inherited(grown, source, ids=False)

    def append_to(self, folder, offered, sources, min_return, *, kill, resumes=True, source=None):
        old = self.models[folder]
        fresh = {
            name: episode
            for name, episode in offered.items()
            if name not in old.episodes and name not in old.left_out
        }
        poor = {name for name in fresh if is_poor(fresh[name])}
        dropped = poor if min_return == MIN_RETURN else set()
        added = {name: episode for name, episode in fresh.items() if name not in dropped}
        left_out = old.left_out | dropped
        has_news = added or left_out != old.left_out
        new = Model(
            episodes=old.episodes | added,
            min_return=min_return if has_news and min_return != NOT_GIVEN else old.min_return,
            left_out=left_out,
        )
        is_unasked_filter = poor and old.min_return and min_return == NOT_GIVEN
        if is_unasked_filter or not presses(added) <= set(old.ids):
            new = None

        def command(out):
            return convert(sources, out, filtering(min_return), append=True)

        shards = {
            name: value for name, value in hashes(self.root / folder).items() if "shard" in name
        }
        is_settled = not (self.root / folder / ".demoprep.work").exists()
        has_two_sides = bool(source and source.families & old.families)
        grown = self.carry_out(
            "append", folder, command, new, kill=kill, resumes=resumes, may_refuse=has_two_sides
        )
        if is_settled:
            assert shards.items() <= hashes(self.root / folder).items()
        if grown:
            check_inherited(grown, old)
        return grown

    @precondition(has_datasets)
    @rule(data=st.data(), target_folder=FOLDERS, kill=KILLS, resumes=st.booleans())
    def exclude(self, data, target_folder, kill, resumes):
        """The target may be the source itself."""
        folder = self.draw_folder(data)
        old = self.models[folder]
        gone = data.draw(st.sampled_from(sorted(old.episodes)))
        episodes = {name: episode for name, episode in old.episodes.items() if name != gone}
        new = Model(episodes, old.min_return, old.left_out | {gone}) if episodes else None

        def command(out):
            recipe = filtering(NOT_GIVEN, exclude=[gone])
            return convert(self.root / folder, out, recipe, overwrite=True)

        if made := self.carry_out(
            "exclude", target_folder, command, new, kill=kill, resumes=resumes
        ):
            check_inherited(made, old)
            self.backups.pop(target_folder, None)

    @precondition(has_datasets)
    @rule(data=st.data(), target_folder=FOLDERS, kill=KILLS)
    def edit(self, data, target_folder, kill):
        """Every trajectory gets another name and other rewards."""
        folder = self.draw_folder(data)
        old = self.models[folder]
        suffix = f"+{next(self.serials)}"

        def edited(run):
            return run.replace(name=run.name + suffix, rewards=run.rewards + 1)

        episodes = {
            name + suffix: Episode(edited(episode.run), episode.family)
            for name, episode in old.episodes.items()
        }

        def command(out):
            runs = map(edited, demoprep.trajectories(self.root / folder))
            return convert(runs, out, filtering(None), overwrite=True)

        new = Model(episodes, left_out=old.left_out)
        if made := self.carry_out("edit", target_folder, command, new, kill=kill):
            check_inherited(made, old, renamed=lambda name: name + suffix)
            self.backups.pop(target_folder, None)

    @precondition(has_datasets)
    @rule(
        data=st.data(),
        target_folder=FOLDERS,
        names=st.just([]) | NAMES,
        min_return=MIN_RETURNS,
        refit=st.booleans(),
        resplit=st.booleans(),
        kill=KILLS,
    )
    def merge(self, data, target_folder, names, min_return, refit, resplit, kill):
        folders = data.draw(st.sets(st.sampled_from(sorted(self.models)), min_size=1, max_size=2))
        olds = [self.models[folder] for folder in sorted(folders)]
        stored = {name: episode for old in olds for name, episode in old.episodes.items()}
        beside = {name: POOL[name] for name in names if name not in stored}
        left_out = frozenset().union(*(old.left_out for old in olds))
        returning = left_out & stored.keys()  # It is refused, or else lifted by `min_return=None`.
        left_out -= returning
        offered = {name: one for name, one in (stored | beside).items() if name not in left_out}
        poor = {name for name in offered if is_poor(offered[name])}
        dropped = poor if min_return == MIN_RETURN else set()
        episodes = {name: episode for name, episode in offered.items() if name not in dropped}

        inherited = olds[0].min_return if olds[0].min_return == olds[-1].min_return else None
        new = Model(
            episodes, inherited if min_return == NOT_GIVEN else min_return, left_out | dropped
        )
        is_unasked_filter = any(old.min_return and poor - old.episodes.keys() for old in olds)
        if (
            not episodes
            or (is_unasked_filter and min_return == NOT_GIVEN)
            or (returning and min_return is not None)
        ):
            new = None
        has_one_fit = (olds[0].ids, olds[0].codes) == (olds[-1].ids, olds[-1].codes)
        keeps_ids = has_one_fit and presses(episodes) <= set(olds[0].ids)
        has_two_sides = len(olds) > 1 and olds[0].families & olds[1].families
        may_refuse = not (keeps_ids or refit) or (has_two_sides and not resplit) or returning

        def command(out):
            sources = [self.root / folder for folder in folders]
            sources += [episode.run for episode in beside.values()]
            recipe = filtering(min_return)
            return convert(sources, out, recipe, overwrite=True, refit=refit, resplit=resplit)

        if made := self.carry_out(
            "merge", target_folder, command, new, kill=kill, may_refuse=may_refuse
        ):
            for old in olds:
                check_inherited(made, old, ids=not refit, sides=not resplit)
            self.backups.pop(target_folder, None)

    @precondition(has_datasets)
    @rule(data=st.data())
    def back_up_the_manifest(self, data):
        folder = self.draw_folder(data)
        content = (self.root / folder / "manifest.json").read_bytes()
        self.backups.setdefault(folder, []).append((content, self.models[folder]))

    @precondition(lambda machine: machine.backups)
    @rule(data=st.data())
    def restore_a_manifest(self, data):
        """Until the next overwrite, every manifest that the folder has had finds its shards."""
        folder = data.draw(st.sampled_from(sorted(self.backups)))
        manifest = self.root / folder / "manifest.json"
        if (self.root / folder / ".demoprep.work").exists():
            return  # A killed command has not yet given every shard its name.
        self.backups[folder].append((manifest.read_bytes(), self.models[folder]))
        content, self.models[folder] = data.draw(st.sampled_from(self.backups[folder]))
        manifest.write_bytes(content)
        event("restored")

    @precondition(has_datasets)
    @rule(data=st.data(), kill=KILLS)
    def damage_and_repair(self, data, kill):
        """Damage is never served, and an append of a copy of the dataset repairs it."""
        folder = self.draw_folder(data)
        model = self.models[folder]
        out = self.root / folder
        copy = shutil.copytree(out, self.root / f"copy-{next(self.serials)}")
        shard = data.draw(st.sampled_from(sorted(out.rglob("*.h5"))))
        offset = data.draw(st.none() | st.integers(0, 10**6))
        if offset is None:
            shard.unlink()
        else:
            flip_bit(shard, offset % shard.stat().st_size)
        with suppress(DatasetError):
            assert as_it_is(out, model) == model
            event("damage that no row meets")

        if kill is not None:
            with suppress(Crash), failing_from(kill):
                convert(copy, out, append=True).close()
        convert(copy, out, append=True).close()
        assert cli("verify", out).status == 0
        shutil.rmtree(copy)

    @precondition(has_datasets)
    @rule(data=st.data(), flag=st.sampled_from(["--append", "--overwrite"]))
    def dry_run(self, data, flag):
        source = self.root / self.draw_folder(data)
        out = self.root / self.draw_folder(data)
        before = {path: path.stat().st_mtime_ns for path in self.root.rglob("*")}
        assert cli("convert", source, out, flag, "--dry-run").status in (0, 1, 2)
        assert {path: path.stat().st_mtime_ns for path in self.root.rglob("*")} == before

    @invariant()
    def every_folder_is_its_model(self):
        for folder, model in self.models.items():
            if self.checked.get(folder) != (state_of(self.root / folder), model):
                assert as_it_is(self.root / folder, model) == model
                self.checked[folder] = (state_of(self.root / folder), model)


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(
    max_examples=settings.default.max_examples // 3, stateful_step_count=15
)
