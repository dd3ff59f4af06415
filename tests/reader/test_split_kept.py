"""An episode keeps its side of a split, and so does all that is made from its recording."""

import itertools
import pickle
import shutil

import numpy as np
import pytest
from films import film
from helpers import vpt_line, write_minerl, write_vpt
from split_sides import old_record

import demoprep
from demoprep import Recipe, Trajectory, UsageError, trajectories
from demoprep.data.ties import recording_ties
from demoprep.store.old_formats import seated_as_before
from demoprep.store.sides import held_out
from demoprep.store.splits import seated

DRAWS = list(itertools.product([0.3, 0.5], range(8)))


def convert(*arguments, **options):
    """A split does not look at shards, and one is the quickest to write."""
    return demoprep.convert(*arguments, shard_size="1GB", **options)


def run(number, name=None, **options):
    rewards = [number, 1, 2, 3]
    return Trajectory(name or f"{number}-run", [0, 1, 1, 0], rewards, **options)


def runs(numbers):
    return [run(number) for number in numbers]


def sides(dataset):
    """For each episode's name, whether it is held out in each of the draws."""
    splits = [dataset.split(share, seed=seed) for share, seed in DRAWS]
    held = [{one.name for one in validation.episodes} for _, validation in splits]
    return {one.name: tuple(one.name in side for side in held) for one in dataset.episodes}


def sessions(dataset):
    """The names of the episodes that no draw parts."""
    together = {}
    for name, side in sides(dataset).items():
        together.setdefault(side, []).append(name)
    return sorted(map(sorted, together.values()))


def excluding(*names):
    return Recipe(episodes={"exclude": list(names)})


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    out = tmp_path_factory.mktemp("grown") / "out"
    convert(runs(range(6)), out)
    return convert(runs(range(6, 10)), out, append=True)


def test_a_first_conversion_draws_its_sessions_in_the_order_of_their_names(out):
    dataset = convert(runs([3, 1, 0, 2, 5, 4, 7, 6]), out)
    for seed in range(5):
        expected = np.flatnonzero(np.random.default_rng(seed).permutation(8) < 2)
        held = dataset.split(0.25, seed=seed)[1].episodes
        assert sorted(int(episode.name[0]) for episode in held) == expected.tolist()


def test_filters_edits_appends_and_merges_move_no_episode(grown, tmp_path):
    expected = sides(grown)
    filtered = convert(grown.path, tmp_path / "filtered", excluding("0-run", "7-run"))
    edits = (one.replace(rewards=-one.rewards) for one in trajectories(filtered.path))
    edited = convert(edits, tmp_path / "edited")
    kept = sides(filtered)
    assert sides(edited) == kept
    assert kept.items() < expected.items()

    other = convert(runs(range(20, 25)), tmp_path / "other")
    kept |= sides(other)
    merged = convert([edited.path, other.path, run(30)], tmp_path / "merged")
    assert kept.items() < sides(merged).items()
    longer = convert([other.path, run(31)], filtered.path, append=True)
    assert kept.items() < sides(longer).items()


def test_two_parts_of_a_dataset_grow_apart_and_merge_again(grown, tmp_path):
    parts = []
    for number, digits in enumerate(["01234", "56789"]):
        kept = (one for one in trajectories(grown.path) if one.name[0] in digits)
        part = convert(kept, tmp_path / f"part-{number}")
        parts.append(convert(runs(range(20 + number, 36, 2)), part.path, append=True))
    merged = convert([*(part.path for part in parts), run(50)], tmp_path / "merged")
    assert sides(grown).items() < sides(merged).items()
    assert sides(parts[1]).items() < sides(merged).items()


def test_a_recording_that_was_left_out_comes_back_to_its_side(grown, out):
    edits = [one for one in trajectories(grown.path) if one.name not in ("2-run", "8-run")]
    convert(edits, out)
    again = sides(convert([run(2), run(8)[1:].replace(name="8-run")], out, append=True))
    assert again == sides(grown)


def test_pieces_and_copies_of_episodes_take_their_side(grown, tmp_path, out):
    copy = shutil.copytree(grown.path, tmp_path / "copy")
    made = [pickle.loads(pickle.dumps(one)) for one in trajectories(copy)]
    made = [one[::2].replace(name=f"x{one.name}", group=f"new {one.name}") for one in made]
    expected = {f"x{name}": side for name, side in sides(grown).items()}
    shutil.rmtree(copy)
    assert sides(convert(made, out)) == expected


def test_a_new_trajectory_with_an_episodes_frames_takes_its_side(source, tmp_path, out):
    first = convert(source, tmp_path / "first")
    made = [
        Trajectory(f"{9 - number}", [0] * len(one), one.rewards, one.frames)
        for number, one in enumerate(trajectories(first.path))
    ]
    assert list(sides(convert(made, out)).values()) == list(sides(first).values())


@pytest.mark.parametrize("frames", ["none", "array", "mapped", "video"])
def test_what_is_made_from_an_own_trajectory_stays_with_it(frames, tmp_path, out):
    def whole(number, name, group=None):
        pixels = None if frames == "none" else np.full((5, 2, 2, 3), number, np.uint8)
        if frames == "mapped":
            np.save(tmp_path / f"{name}.npy", pixels)
            pixels = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
        elif frames == "video":
            pixels = film(tmp_path / f"{name}.mp4", [number] * 5, range(5))
        return run(number if frames == "none" else 0, name, frames=pixels, group=group)

    convert([whole(number, f"{number}") for number in range(3)], out)
    made = []
    for number in range(3):
        copy = whole(number, f"{number} unused").replace(name=f"{number} copy", rewards=[9] * 4)
        made += [copy, copy[1:].replace(name=f"{number} piece")]
        made += [whole(number, f"{number} twin", group=f"group {number}")]
    expected = [[f"{n}", f"{n} copy", f"{n} piece", f"{n} twin"] for n in range(3)]
    assert sessions(convert(made, out, append=True)) == expected


def test_mirror_images_join_the_recordings_in_a_dataset(source, out):
    expected = sides(convert(source, out))
    mirrors = (
        one.replace(name=f"m{one.name}", frames=np.asarray(one.frames)[:, :, ::-1], group=None)
        for one in trajectories(source)
    )
    now = sides(convert(mirrors, out, append=True))
    assert now == expected | {f"m{name}": side for name, side in expected.items()}


def test_equal_names_join_nothing_unless_they_are_stated_as_a_group(out):
    pieces = [run(1, "a")[:2], run(2, "a")[2:], run(3, "b"), run(4, "c", group="b")]
    pieces += [run(5, "d")[:2], run(6, "e", group="d")]
    assert sessions(convert(pieces, out)) == [["a@0-2"], ["a@2-4"], ["b", "c"], ["d@0-2", "e"]]


def test_groups_are_whole_and_only_minerl_has_sessions_by_name(tmp_path, out):
    tasks = ["MineRLNavigate-v0", "MineRLNavigateDense-v0", "alice", "bob"]
    for number, task in enumerate(tasks):
        write_minerl(tmp_path / "src" / task / "day1", 4, number)
    names = [f"{task}/day1" for task in tasks]
    expected = [sorted(names[:2]), names[2:3], names[3:]]
    assert sessions(convert(tmp_path / "src", out)) == expected
    grouped = (one.replace(group=one.name) for one in trajectories(tmp_path / "src"))
    assert sessions(convert(grouped, tmp_path / "grouped")) == expected


def test_renamed_pieces_stay_with_their_vpt_session(tmp_path, out):
    for number in range(4):
        stem = tmp_path / "src" / f"ann-{number // 2:012x}-20220421-09263{number}"
        write_vpt(stem, [vpt_line(dx=number)] * 4, size=(8, 8))
    loaded = enumerate(trajectories(tmp_path / "src"))
    pieces = (one[1:].replace(name=f"{number}") for number, one in loaded)
    assert sessions(convert(pieces, out)) == [["0", "1"], ["2", "3"]]


def test_a_session_with_two_seats_is_refused_until_all_are_drawn_anew(grown, tmp_path, out):
    def regrouped():
        return (one.replace(group=f"{int(one.name[0]) // 2}") for one in trajectories(grown.path))

    with pytest.raises(UsageError, match="0-run and 1-run belong on one side .*--resplit"):
        convert(regrouped(), tmp_path / "refused")
    fresh = convert([run(n, group=f"{n // 2}") for n in range(10)], tmp_path / "fresh")
    assert sides(convert(regrouped(), out, resplit=True)) == sides(fresh)


def test_datasets_that_seat_one_recording_apart_merge_only_anew(tmp_path, out):
    paths = [convert(runs(range(n, n + 4)), tmp_path / f"{n}").path for n in (0, 3)]
    with pytest.raises(UsageError, match="two copies of 3-run"):
        convert(paths, tmp_path / "refused")
    fresh = convert(runs(range(7)), tmp_path / "fresh")
    assert sides(convert(paths, out, resplit=True)) == sides(fresh)


def test_lone_sessions_have_no_side_until_they_meet(tmp_path, out):
    lone = [convert(run(number), tmp_path / f"{number}").path for number in range(4)]
    assert sides(convert(lone, out)) == sides(convert(runs(range(4)), tmp_path / "at once"))


def test_a_side_that_a_filter_has_emptied_is_an_error(grown, out):
    held = [episode.name for episode in grown.split(0.3)[1].episodes]
    filtered = convert(grown.path, out, excluding(*held))
    with pytest.raises(UsageError, match="every episode for validation was left out.*--resplit"):
        filtered.split(0.3)
    assert all(len(side) for side in demoprep.open(grown.path).split(0.3)[0].split(0.3))


def test_duplicates_that_an_older_dataset_has_on_both_sides_stay_there():
    old = [old_record(name, source=name[0]) for name in ["a1", "a2", "b1", "b2"]]
    episodes, history = seated_as_before(old)
    new = old_record("a3", ties=recording_ties("a", "a3"))
    longer, later = seated([*episodes[:3], new], [history], anew=False)
    assert seated(longer, [later], anew=False) == (longer, later)
    for seed in range(5):
        before = held_out(episodes, history, share=0.5, seed=seed, is_subset=False).tolist()
        if len(set(before[:3])) == 2:
            after = held_out(longer, later, share=0.5, seed=seed, is_subset=False).tolist()
            assert after == [*before[:3], before[0]]
