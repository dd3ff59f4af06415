"""VPT contractor and BASALT 2022 recordings."""

import json
import shutil

import av
import cv2
import numpy as np
import pytest
from helpers import assert_same, cli, read_paint, vpt_line, write_vpt

import demoprep
from demoprep import DemoprepError, Recipe, UsageError

KEYS = {
    "w": "forward",
    "s": "back",
    "a": "left",
    "d": "right",
    "space": "jump",
    "e": "inventory",
    "left.shift": "sneak",
    "left.control": "sprint",
    "q": "drop",
    "f": "swapHands",
    "escape": "ESC",
    **{str(slot): f"hotbar.{slot}" for slot in range(1, 10)},
}


@pytest.fixture
def convert(tmp_path):
    def convert(lines, frames=None, recipe=None):
        log = write_vpt(tmp_path / "find-cave/player-1a2b-20220601-120000", lines, frames)
        return demoprep.convert(log.parent, tmp_path / "out", recipe, overwrite=True)[:]

    return convert


@pytest.fixture
def actions_of(tmp_path):
    def actions_of(lines, folder="find-cave"):
        (run,) = demoprep.trajectories(write_vpt(tmp_path / folder / "run", lines, size=(16, 16)))
        return run.actions

    return actions_of


def pressed(actions):
    buttons = {name: values for name, values in actions.items() if name != "camera"}
    return [
        [name for name in buttons if buttons[name][row]] for row in range(len(actions["camera"]))
    ]


def test_all_buttons(convert):
    lines = [vpt_line([key, "f3"]) for key in KEYS] + [vpt_line(buttons=[n, 4]) for n in range(3)]
    batch = convert(lines)
    assert pressed(batch.controls) == [
        [name] for name in [*KEYS.values(), "attack", "use", "pickItem"]
    ]
    assert len(batch.controls) == 24 and batch.obs["pov"].shape[2:] == (128, 128, 3)
    assert batch.truncated[-1] and not batch.terminated.any() and not batch.reward.any()


def test_the_camera_keeps_its_fractions(actions_of):
    camera = actions_of([vpt_line(dx=37.5, dy=-6), vpt_line(dx=6)])["camera"]
    assert camera == pytest.approx(np.array([[-0.9, 5.625], [0, 0.9]]))


@pytest.mark.parametrize(
    ("first", "expected"), [([0], [0, 0, 1, 1]), ([0, 1], [1] * 4), ([], [1] * 4)]
)
def test_the_stuck_attack_button(actions_of, first, expected):
    lines = [vpt_line(buttons=[0], new=new) for new in (first, [], [0], [])]
    assert actions_of(lines)["attack"].tolist() == expected


def test_scrolling_presses_the_hotbar_but_the_first_slot_does_not(actions_of):
    lines = [vpt_line(hotbar=slot) for slot in (3, 3, 4, None, 4, 0)]
    assert pressed(actions_of(lines)) == [[], ["hotbar.5"], [], [], ["hotbar.1"], []]


def test_a_number_key_presses_the_hotbar_once(actions_of):
    lines = [vpt_line("5"), vpt_line("2", hotbar=4), vpt_line(hotbar=1), vpt_line("9", hotbar=1)]
    assert pressed(actions_of(lines)) == [["hotbar.5"], ["hotbar.2"], [], ["hotbar.9"]]


def test_the_real_log_presses_the_hotbar_where_the_wheel_turns(real, tmp_path):
    lines = [json.loads(line) for line in (real / "vpt/animalpen.jsonl").read_text().splitlines()]
    (run,) = demoprep.trajectories(write_vpt(tmp_path / "run", lines, size=(16, 16)))
    presses = sum(run.actions[f"hotbar.{slot}"] for slot in range(1, 10))
    assert presses.tolist() == [abs(line["mouse"]["dwheel"]) for line in lines]
    assert presses.sum() == 5 and run.actions["camera"].dtype == np.float32


@pytest.mark.parametrize(("recorder", "scale"), [("5.8", 0.5), ("6.7", 2), ("6.10", 1), ("7.6", 1)])
def test_gui_scale(actions_of, recorder, scale):
    actions = actions_of([vpt_line(dx=20), vpt_line(dx=20, gui=True)], recorder)
    assert actions["camera"][:, 1].tolist() == [3, 3 * scale]


def test_null_devices(actions_of):
    lines = [vpt_line(["w"]) | {"mouse": None}, vpt_line(buttons=[1]) | {"keyboard": None}]
    assert pressed(actions_of(lines)) == [["forward"], ["use"]]


def test_the_cursor_is_drawn_only_in_a_gui_and_clipped(convert):
    places = [(405, 209), (-30, -40), (1275, 715), (5000, 5000)]
    recipe = Recipe(images={"size": [72, 128]}, frame_stack=1)
    plain = convert([vpt_line(x=x, y=y) for x, y in places], recipe=recipe).obs["pov"][:, 0]
    drawn = convert([vpt_line(x=x, y=y, gui=True) for x, y in places], recipe=recipe).obs["pov"][
        :, 0
    ]
    changed = [np.argwhere((one != other).any(-1)) for one, other in zip(plain, drawn, strict=True)]
    assert changed[0].min(0).tolist() == [20, 40] and (changed[0].max(0) < [36, 56]).all()
    assert changed[1].min(0).tolist() == [0, 0] and (changed[1].max(0) < 16).all()
    assert changed[2].tolist() == [[71, 127]] and not len(changed[3])


@pytest.mark.parametrize(
    ("frames", "ticks", "last", "skip"),
    [(15, 10, 10, 1), (11, 10, 10, 4), (10, 10, 9, 1), (10, 10, 9, 4), (7, 7, 6, 1), (7, 7, 6, 4)],
)
def test_alignment_at_the_start(convert, caplog, frames, ticks, last, skip):
    lines = [vpt_line(dx=tick / 0.15) for tick in range(10)]
    recipe = Recipe(frame_skip=skip, actions={"aggregate": {"camera": "first"}})
    batch = convert(lines, frames=frames, recipe=recipe)
    starts = list(range(0, ticks, skip))
    assert read_paint(batch.obs["pov"][:, -1])[1].tolist() == starts
    assert read_paint(batch.next_obs["pov"][:, -1])[1].tolist() == [*starts[1:], last]
    assert batch.controls["camera"][:, 1] == pytest.approx(starts)
    assert batch.truncated[-1]
    assert ("has 7 frames but" in caplog.text and "10 lines" in caplog.text) == (frames == 7)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace('"chars": ""', '"chars": "é€"').encode("cp1252"),
        lambda text: text.replace('"chars": ""', '"chars": "\u2028\x85\t"').encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_logs_as_people_have_them(tmp_path, caplog, save):
    lines = [vpt_line(["w"], dx=n) for n in range(100)]
    log = write_vpt(tmp_path / "src/run", lines, size=(16, 16))
    (tmp_path / "src/run.zip").write_bytes(b"a saved world")
    (clean,) = demoprep.trajectories(log)
    log.write_bytes(save(log.read_text()))
    (saved,) = demoprep.trajectories(log.parent)
    assert_same(dict(saved.actions), dict(clean.actions))
    assert len(saved) == 100 and not caplog.text


def test_a_cut_last_line_warns(tmp_path, out, caplog):
    log = write_vpt(tmp_path / "run", [vpt_line()] * 5)
    log.write_bytes(log.read_bytes()[:-20])
    assert len(demoprep.convert(log, out)) == 4
    assert "last line of run.jsonl (5) is cut short" in caplog.text
    with pytest.raises(DemoprepError, match="is cut short"):
        demoprep.convert(log, tmp_path / "strict", strict=True)


def test_a_short_video_fails_strict(tmp_path, out):
    with pytest.raises(DemoprepError, match="only the first 7 ticks"):
        demoprep.convert(write_vpt(tmp_path / "run", [vpt_line()] * 10, 7), out, strict=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"mouse": ', "line 2 of run.jsonl is not valid JSON"),
        ('{"step": 1}', "line 2 .* has no 'mouse'"),
        (json.dumps(vpt_line(["w"])).replace("key.", "\0" * 9), "line 2 .* not valid JSON"),
        ("[1]", "line 2 .* no VPT tick"),
        (json.dumps(vpt_line(dx=float("nan"))), "NaN or infinite at tick 1"),
        (json.dumps(vpt_line(dx=1e300)), "at tick 1"),
        (json.dumps(vpt_line(hotbar=9)), "no slot 9"),
        ("x" * 2**21, "line past the limit"),
    ],
    ids=range(8),
)
def test_a_broken_line_is_never_stepped_over(tmp_path, out, line, message):
    log = write_vpt(tmp_path / "run", [vpt_line()] * 3)
    good = json.dumps(vpt_line())
    log.write_text(f"{good}\n{line}\n{good}")
    with pytest.raises(DemoprepError, match=message):
        demoprep.convert(log, out)


def test_a_missing_partner_is_named(tmp_path, out):
    for name in "abc":
        write_vpt(tmp_path / "src" / name, [vpt_line()] * 3)
    (tmp_path / "src/a.mp4").unlink()
    (tmp_path / "src/b.jsonl").unlink()
    reasons = [one.reason.split(";")[0] for one in demoprep.convert(tmp_path / "src", out).skipped]
    assert reasons == ["a.mp4 is missing", "b.jsonl is missing"]


def test_with_minerl_it_needs_one_size(source, out):
    write_vpt(source / "find-cave/run", [vpt_line()] * 3)
    with pytest.raises(UsageError, match="--size"):
        demoprep.convert(source, out)
    assert len(demoprep.convert(source, out, Recipe(images={"size": [32, 32]}))) == 63


def test_the_real_log_and_video(real, tmp_path, out):
    shutil.copyfile(real / "vpt/animalpen.jsonl", tmp_path / "run.jsonl")
    shutil.copyfile(real / "video360/episode_1.mp4", tmp_path / "run.mp4")
    # The two files are unrelated, and differ in length and rate.
    recipe = Recipe(frame_stack=1)
    batch = demoprep.convert(tmp_path / "run.mp4", out, recipe, accept_unchecked=True)[:]
    lines = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()][:600]
    moves = np.array([[line["mouse"]["dy"], line["mouse"]["dx"]] for line in lines])
    assert batch.controls["camera"] == pytest.approx(0.15 * moves)
    assert 0 in lines[1]["mouse"]["buttons"] and not batch.controls["attack"][:2].any()
    forward = ["key.keyboard.w" in line["keyboard"]["keys"] for line in lines]
    assert batch.controls["forward"].tolist() == forward
    with av.open(str(tmp_path / "run.mp4")) as container:
        for tick, frame in enumerate(container.decode(video=0)):
            if tick % 20 == 0 and not lines[tick]["isGuiOpen"]:
                expected = cv2.resize(frame.to_ndarray(format="rgb24"), (128, 128))
                assert np.abs(batch.obs["pov"][tick, 0].astype(int) - expected).max() <= 1


def test_a_log_without_its_video_beside_minerl_data_is_named(source, out):
    write_vpt(source / "find-cave/run", [vpt_line()]).with_suffix(".mp4").unlink()
    (source / "training.jsonl").write_text('{"loss": 1}')
    assert [one.name for one in demoprep.convert(source, out).skipped] == ["run"]


def test_the_report_shows_a_short_video_that_convert_keeps(tmp_path):
    write_vpt(tmp_path / "src/a", [vpt_line()] * 30, frames=12)
    result = cli("inspect", tmp_path / "src", "--html", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "only the first 12 ticks are kept" in result.err and "12 steps" in page
    assert "will be skipped" not in result.err + page
