"""The how-tos in which features meet: each page's own code, checked row by row."""

import functools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, assert_same, cli, inspect, numbered, play, vpt_line, write_vpt
from test_docs import blocks, run_commands

import demoprep
from demoprep import UsageError

SPLITS = [(0.25, 0), (0.25, 1), (0.5, 2)]


@pytest.fixture(scope="module")
def follow(tmp_path_factory, sample):
    """Runs a page once, and gives its Python names.

    `folder` is where it ran, and `before` is a copy of that from before its Python.
    """

    @functools.cache
    def follow(name):
        page = ROOT / "docs/how-to" / name
        folder = tmp_path_factory.mktemp("page")
        names = {"folder": folder, "before": tmp_path_factory.mktemp("before")}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            run_commands("".join(blocks(page, "sh")), sample)
            shutil.copytree(folder, names["before"], dirs_exist_ok=True)
            exec(compile("".join(blocks(page, "python")), name, "exec"), names)
        return SimpleNamespace(**names)

    return follow


def names_of(dataset):
    return {episode.name for episode in dataset.episodes}


def held_out(dataset):
    """The names on the validation side of each of `SPLITS`."""
    return [names_of(dataset.split(share, seed=seed)[1]) for share, seed in SPLITS]


def rows_of(dataset, name):
    return dataset.subset([name])[:]


def strafing(out, recipe=None, **options):
    """A dataset of random play. Unlike the sample, it uses `left`, and has lopsided frames."""
    runs = []
    for number in range(6):
        frames = np.random.default_rng(number).integers(256, size=(22, 16, 16, 3), dtype=np.uint8)
        actions = play(21, number) | {"right": np.zeros(21, int)}
        runs.append(numbered(number, actions, np.arange(21)).replace(frames=frames))
    return demoprep.convert(runs, out, recipe, **options)


def assert_mirrored(both, original):
    assert len(both.episodes) == 2 * len(original.episodes)
    for name in names_of(original):
        rows, mirrored = rows_of(original, name), rows_of(both, f"{name}-mirror")
        assert_same(rows_of(both, name), rows, ignore=["action"])
        np.testing.assert_array_equal(mirrored.obs["pov"], rows.obs["pov"][..., ::-1, :])
        np.testing.assert_array_equal(mirrored.next_obs["pov"], rows.next_obs["pov"][..., ::-1, :])
        np.testing.assert_array_equal(mirrored.reward, rows.reward)
        pitch, yaw = rows.controls["camera"].T
        expected = rows.controls | {
            "left": rows.controls["right"],
            "right": rows.controls["left"],
            "camera": np.stack([pitch, -yaw], axis=1),
        }
        assert_same(mirrored.controls, expected)

    with_mirrors = [side | {f"{name}-mirror" for name in side} for side in held_out(original)]
    assert held_out(both) == with_mirrors


def test_the_sample_is_mirrored(follow):
    page = follow("mirror-my-data.md")
    original = demoprep.open(page.folder / "chop")
    assert_mirrored(page.both, original)

    opposite = {"turn_left": "turn_right", "turn_right": "turn_left"}
    for name in names_of(original):
        played = [original.action_names[one] for one in rows_of(original, name).action]
        mirrored = rows_of(page.both, f"{name}-mirror").action
        assert [page.both.action_names[one] for one in mirrored] == [
            opposite.get(action, action) for action in played
        ]


@pytest.mark.parametrize(
    "settings",
    [{}, {"frame_skip": 2}, {"images": {"size": [8, 8]}}, {"images": {"gray": True}}],
    ids=str,
)
def test_strafing_is_mirrored(settings, follow, tmp_path):
    original = strafing(tmp_path / "original", demoprep.Recipe(**settings))
    runs = follow("mirror-my-data.md").with_mirrors(tmp_path / "original")
    both = demoprep.convert(runs, tmp_path / "both", refit=True)
    assert_mirrored(both, original)
    assert any("right" in name.split("+") for name in both.action_names)


def test_the_compass_is_mirrored(follow, out):
    angles = np.linspace(-170, 90, 6, dtype=np.float32)
    run = numbered(0, play(5)).replace(observations={"compass.angle": angles})
    rows = demoprep.convert(follow("mirror-my-data.md").mirror(run), out)[:]
    np.testing.assert_array_equal(rows.obs["compass.angle"], -angles[:-1])


def test_mirrors_of_vpt_recordings_need_a_size(follow, tmp_path, out):
    with_mirrors = follow("mirror-my-data.md").with_mirrors
    source = write_vpt(tmp_path / "vpt/a", [vpt_line(["a"])] * 3).parent
    with pytest.raises(UsageError, match="of a are resized to 128x128 .* of a-mirror are not"):
        demoprep.convert(with_mirrors(source), out)
    both = demoprep.convert(with_mirrors(source), out, demoprep.Recipe(images={"size": [8, 8]}))
    assert rows_of(both, "a-mirror").controls["right"].tolist() == [1, 1, 1]


def assert_labelled(dataset, original, embed):
    assert dataset.recipe.fingerprint == original.recipe.fingerprint
    assert held_out(dataset) == held_out(original)
    assert names_of(dataset) == names_of(original)
    for name in names_of(original):
        rows, old = rows_of(dataset, name), rows_of(original, name)
        assert_same(vars(rows) | {"extras": old.extras}, vars(old))
        rewards = original.subset([name]).column("raw_reward")
        for row, step in enumerate(rows.step):
            assert rows.extras["return_to_go"][row] == rewards[step:].sum()
            assert (rows.extras["embedding"][row] == embed(old.obs["pov"][row, -1])).all()


def test_each_label_is_on_its_own_row(follow):
    page = follow("add-a-label.md")
    assert_labelled(page.dataset, demoprep.open(page.before / "chop"), page.embed)


@pytest.mark.parametrize("compression", ["gzip", "h264"])
def test_labels_of_a_shaped_dataset(compression, follow, tmp_path):
    page = follow("add-a-label.md")
    recipe = demoprep.Recipe(frame_skip=2, images={"gray": True}, macros={"define": {"m": [0, 1]}})
    original = strafing(tmp_path / "original", recipe, compression=compression)
    dataset = demoprep.convert(page.labelled(tmp_path / "original"), tmp_path / "labelled")
    assert_labelled(dataset, original, page.embed)
    assert inspect(tmp_path / "labelled")["compression"] == compression


def test_labels_of_a_robot(follow, sample, tmp_path):
    page = follow("add-a-label.md")
    recipe = demoprep.Recipe(images={"cameras": ["images.top"]})
    demoprep.convert(sample("--robot", "--episodes", "2"), tmp_path / "arm", recipe)
    rows = demoprep.convert(page.labelled(tmp_path / "arm"), tmp_path / "labelled")[:]
    expected = [page.embed(stack[-1]) for stack in rows.obs["images.top"]]
    np.testing.assert_array_equal(rows.extras["embedding"], expected)


def test_exactly_the_bad_episodes_are_gone(follow):
    page = follow("drop-bad-episodes.md")
    everything = names_of(page.dataset)
    slow = {name for name in everything if len(rows_of(page.dataset, name).step) > 290}
    assert set(page.bad) == slow

    training_side = names_of(page.dataset.split(0.25)[0])
    assert training_side & slow
    assert names_of(page.train) == training_side - slow
    assert names_of(page.validation) == everything - training_side - slow

    assert names_of(page.clean) == everything - slow
    assert page.clean.action_names == page.dataset.action_names
    assert names_of(page.clean.split(0.25)[0]) == training_side - slow
    for name in everything - slow:
        assert_same(rows_of(page.clean, name), rows_of(page.dataset, name))

    cleaned = demoprep.open(page.folder / "cleaned")
    assert everything - names_of(cleaned) == {page.dataset.episodes[7].name}


def test_an_append_does_not_bring_bad_episodes_back(follow, out):
    page = follow("drop-bad-episodes.md")
    shutil.copytree(page.folder / "clean", out)
    appended = demoprep.convert(page.folder / "recordings", out, append=True)
    assert names_of(appended) == names_of(page.clean)


def test_the_shares_and_the_rows_of_a_mix(follow):
    page = follow("train-on-several-datasets.md")
    parts = [train for train, _ in page.splits]
    assert parts[0].action_names == parts[1].action_names

    batches = page.mixed.batches(64, shuffle=True, epochs=None)
    counts = np.zeros(2)
    while counts.sum() < 4096:
        batch = next(batches)
        for number, part in enumerate(parts):
            is_its = batch.source == number
            rows = part[batch.index[is_its]]
            np.testing.assert_array_equal(batch.obs["pov"][is_its], rows.obs["pov"])
            np.testing.assert_array_equal(batch.action[is_its], rows.action)
            counts[number] += is_its.sum()
    np.testing.assert_allclose(counts / counts.sum(), [0.7, 0.3], atol=0.005)


def test_a_merge_keeps_rows_and_sides(follow):
    folder = follow("train-on-several-datasets.md").folder
    large, small, merged = (demoprep.open(folder / name) for name in ["large", "small", "merged"])
    assert len(merged) == len(large) + len(small)
    for part in (large, small):
        for name in names_of(part):
            assert_same(rows_of(merged, name), rows_of(part, name))
    assert held_out(merged) == list(map(set.union, held_out(large), held_out(small)))


def test_datasets_with_different_ids_merge_with_a_refit(follow, tmp_path):
    large = follow("train-on-several-datasets.md").folder / "large"
    other = demoprep.Trajectory("other", play(30), frames=np.zeros((31, 64, 64, 3), np.uint8))
    demoprep.convert(other, tmp_path / "other")
    parts = [large, tmp_path / "other"]
    assert "--refit" in cli("convert", *parts, tmp_path / "merged").err
    assert cli("convert", *parts, tmp_path / "merged", "--refit").status == 0
    names = {name for part in parts for name in demoprep.open(part).action_names}
    assert set(demoprep.open(tmp_path / "merged").action_names) == names
