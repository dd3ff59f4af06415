"""The HTML page, in real Chromium, on frames that carry their own episode and tick."""

import json
import shlex
import shutil

import numpy as np
import pytest
from helpers import (
    SAMPLE_DATA,
    cli,
    id_episodes,
    inspect,
    painted,
    read_paint,
    video_bytes,
    vpt_line,
    write_minerl,
    write_vpt,
)
from lerobot_files import FRONT, TASKS, WRIST, edit_info, video_path, write_lerobot
from playwright.sync_api import sync_playwright
from report.markup import decoded

import demoprep
from demoprep import Recipe, Trajectory

ODD_NAME = "<b id=odd>&amp;\"'<img src=x>"
WINDOW = {"width": 800, "height": 600}
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        # Without a graphics card, Chromium would spend most of its time imitating one.
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser):
    """The one page of all tests, and a list of what it logs, throws or asks for."""
    page, events = browser.new_page(has_touch=True), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    return page, events


@pytest.fixture
def show(tab, tmp_path):
    """Opens the report of a path, and checks at the end that it was silent and alone."""
    page, events = tab
    file = tmp_path / "new/report.html"
    events.clear()

    def show(path, *options):
        assert cli("inspect", path, "--html", file, *options).status == 0
        assert file.stat().st_size < 15_000_000
        page.set_viewport_size(WINDOW)
        page.goto(file.as_uri())
        page.wait_for_function("() => !document.querySelector('.step:empty')")
        return page

    yield show
    assert set(events) == {file.as_uri()}


def test_the_table_sorts_and_names_stay_text(show, source, out):
    write_minerl(source / "MineRLTreechop-v0" / ODD_NAME, 100, arrays={"reward": np.zeros(100)})
    (source / "MineRLTreechop-v0" / f"broken{ODD_NAME}").mkdir()
    cli("convert", source, out, "--macro", "</pre></script><i>=1,0")
    page = show(out)
    assert "</pre></script><i>" in page.inner_text("pre")
    assert page.locator("#odd").count() == 0 and f"broken{ODD_NAME}" in page.inner_text("#skipped")
    assert ODD_NAME in page.locator("#episodes .place").all_inner_texts()
    assert ODD_NAME in page.locator(".player h3").all_inner_texts()
    assert all(w["message"] in page.inner_text("#episodes") for w in inspect(out)["warnings"])
    for expected in ["9", "21", "30", "100"], ["100", "30", "21", "9"]:
        page.click("#episodes th >> text=steps")
        assert page.locator("#episodes tbody td:nth-child(2)").all_inner_texts() == expected


def test_nothing_overflows(show, out):
    run = next(iter(demoprep.trajectories(SAMPLE_DATA)))
    runs = [run[start : start + 60] for start in range(0, 300, 60)]
    runs[0] = runs[0].replace(rewards=np.zeros(60))
    runs[1] = runs[1].replace(rewards=np.ones(60))
    page = show(demoprep.convert(runs, out, Recipe(macros={"discover": 3}), shard_size="1GB").path)
    assert page.locator("#warnings .command").count()
    page.locator("#episodes td button").first.click()
    for width in (360, 1366):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        boxes = page.locator(".scroll")
        assert boxes.evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 64)")
    assert page.locator(".columns").count() == 4 and "frame_stack = 4" in page.inner_text("pre")


def test_gray_frames_and_no_labelled_step(show, out):
    recipe = Recipe(images={"gray": True}, actions={"rules": [{"name": "no", "when": {"id": 9}}]})
    page = show(demoprep.convert(id_episodes([1]), out, recipe).path)
    assert page.locator("canvas").count() == 1 and "unlabelled" in page.inner_text(".legend")


# The players

# Before each paint of the browser, this notes the step that is named and the canvas's pixels.
RECORD_PAINTS = """player => {
  window.paints = [];
  const canvas = player.querySelector("canvas");
  const copy = new OffscreenCanvas(16, 16).getContext("2d", { willReadFrequently: true });
  function note() {
    copy.drawImage(canvas, 0, 0, 16, 16);
    paints.push({
      step: Number(player.querySelector(".step").textContent.replace(",", "")),
      texts: [...player.querySelectorAll(".text")].map((cell) => cell.textContent),
      pixels: [...copy.getImageData(0, 0, 16, 16).data],
    });
    window.nextPaint = requestAnimationFrame(note);
  }
  note();
}"""

# Animation frames then come only from `runFor`, which takes milliseconds. The next page is as new.
STOP_THE_CLOCK = """() => {
  let now = 0;
  let waiting = [];
  window.requestAnimationFrame = (callback) => waiting.push(callback);
  window.cancelAnimationFrame = () => (waiting = []);
  window.runFor = (milliseconds) => {
    for (const end = now + milliseconds; now < end; now += 16) {
      waiting.splice(0).forEach((callback) => callback(now));
    }
  };
}"""


def painted_run(name="run", ticks=120, size=(64, 64), actions=None, **options):
    """Tick t has the reward t, and the frame of episode 5 and tick t."""
    frames = np.array([painted(5, tick % 4096, size) for tick in range(ticks + 1)])
    if actions is None:
        actions = {"forward": np.arange(ticks) // 6 % 2, "camera": np.ones((ticks, 2))}
    return Trajectory(name, actions, np.arange(ticks), frames, **options)


def wait_for_step(page, step):
    page.locator(f".player .step:text-is('{step:,}')").first.wait_for(timeout=5000)


def readout(page):
    player = page.locator(".player").first
    headings = player.locator("dt").all_text_contents()
    return dict(zip(headings, player.locator("dd").all_text_contents(), strict=True))


def watch_roughly(page):
    """Plays and scrubs, and returns the `recorded_paints`."""
    page.locator(".player").evaluate(RECORD_PAINTS)
    page.click(".play")
    page.wait_for_function("() => new Set(paints.map((paint) => paint.step)).size > 3")
    page.locator(".tracks").scroll_into_view_if_needed()
    box = page.locator(".tracks").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 5)
    page.mouse.down()
    for share in np.random.default_rng(0).random(12):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 5)
    page.mouse.up()
    steps, texts, numbers = recorded_paints(page)
    assert len(set(steps)) > 8
    return steps, texts, numbers


def recorded_paints(page):
    """Ends the recording. Returns the steps, the texts and the (episode, tick) of every paint."""
    # Playwright is slow with arrays.
    paints = json.loads(page.evaluate("cancelAnimationFrame(nextPaint), JSON.stringify(paints)"))
    pixels = np.array([paint["pixels"] for paint in paints]).reshape(-1, 16, 16, 4)
    steps = np.array([paint["step"] for paint in paints])
    return steps, [paint["texts"] for paint in paints], read_paint(pixels)


@pytest.mark.parametrize(
    ("recipe", "compression", "size"),
    [
        (Recipe(images={"gray": True}, frame_skip=3), "gzip", (64, 64)),
        (Recipe(actions={"kind": "raw"}), "h264", (144, 256)),
        (Recipe(macros={"discover": 2, "mode": "segment"}), "none", (36, 20)),
    ],
)
def test_every_paint_shows_the_frame_of_the_named_step(show, out, recipe, compression, size):
    demoprep.convert(painted_run(ticks=60, size=size), out, recipe, compression=compression)
    steps, texts, (episodes, ticks) = watch_roughly(show(out))
    skip = recipe.frame_skip
    assert set(episodes) == {5}
    assert np.array_equal(ticks, steps * skip)
    rewards = [sum(range(step * skip, (step + 1) * skip)) for step in steps]
    assert [float(cells[-1]) for cells in texts] == rewards


def test_a_sources_player_is_exact_too(show, source):
    steps, _, (episodes, ticks) = watch_roughly(show(source, "--episode", "*-2"))
    assert set(episodes) == {2}
    assert np.array_equal(ticks, steps)


def test_it_plays_at_the_real_speed_and_pauses(show, out):
    demoprep.convert(painted_run(), out, Recipe(frame_skip=4))
    page = show(out)
    page.evaluate(STOP_THE_CLOCK)
    page.click(".play")
    page.evaluate("runFor(2100)")
    wait_for_step(page, 10)
    page.click("button:text-is('Pause')")
    page.evaluate("runFor(2000)")
    page.get_by_label("Next step").click()
    wait_for_step(page, 11)


def test_the_keys_and_the_readout(show, out):
    logs = np.repeat([0, 2], [51, 70])
    actions = {
        "forward": np.arange(120) % 2,
        "attack": np.ones(120, int),
        "craft": np.where(np.arange(120) == 50, "planks", "none"),
        "camera": np.tile([-1.5, 3], (120, 1)),
    }
    run = painted_run(actions=actions, observations={"inventory.log": logs}, fps=20)
    dataset = demoprep.convert(run.replace(rewards=np.diff(logs)), out)
    page = show(out)
    page.get_by_role("slider", name="Timeline").focus()
    keys = [("End", 119), ("ArrowLeft", 118), ("p", 50), ("Home", 0), ("Shift+ArrowRight", 20)]
    for key, step in [*keys, ("ArrowRight", 21), ("n", 50)]:
        page.keyboard.press(key)
        wait_for_step(page, step)
    assert readout(page) == {
        "step": "50 0:02.50",
        "action": dataset.action_names[dataset[50].action[0]],
        "buttons": "attack, craft: planks",
        "camera": "right 3°, up 1.5°",
        "reward": "2",
        "events": "gain:log +2",
    }
    page.keyboard.press("Space")
    assert page.inner_text(".play") == "Pause"
    page.keyboard.press("Space")
    assert page.inner_text(".play") == "Play"


def test_a_warning_seeks_far_into_a_long_episode_and_the_rest_can_be_seen(show, out, tmp_path):
    camera = np.ones((9000, 2))
    camera[8500] = 150
    run = painted_run(ticks=9000, size=(8, 8), actions={"camera": camera})
    page = show(demoprep.convert(run, out).path)
    page.click("#warnings a[data-step]")
    wait_for_step(page, 8500)
    page.locator(".player").evaluate(RECORD_PAINTS)
    _, _, (_, ticks) = recorded_paints(page)
    assert set(ticks) == {8500 % 4096}
    assert page.evaluate("document.activeElement.id") == "player-1"
    assert "3,000 of this episode's are left out" in page.inner_text(".omission")

    _, *arguments = shlex.split(page.inner_text(".omission code"))
    assert cli(*arguments).status == 0
    assert '"start": 5920' in (tmp_path / "new/report-episode.html").read_text(encoding="utf-8")


def test_a_rows_command_plays_just_that_episode(show, out):
    names = ["-a b'$(c)\"", "run[1]*", "</script><!--", "a\tb"]
    runs = [Trajectory(name, [0, 1], [0, 1]) for name in ["other", "run1", *names]]
    page = show(demoprep.convert(runs, out, shard_size="1GB").path, "--episode", "other")
    arguments = {}
    for row in page.locator("#episodes tbody tr:has(button)").filter(has_not_text="run1").all():
        name = row.locator(".place").text_content()
        row.locator("button").first.click()
        *_, arguments[name] = shlex.split(row.locator("code").text_content())

    # Each argument adds its own episode, and no other.
    assert arguments.keys() == set(names)
    assert show(out, *arguments.values()).locator(".player h3").all_text_contents() == [*arguments]
    assert page.get_attribute("#episodes tbody a", "href") == "#player-1"


def step_of(page):
    """The step that is shown once the pictures which are on their way have come."""
    page.evaluate("new Promise((done) => setTimeout(done, 60))")
    return int(page.locator(".player .step").first.inner_text().replace(",", ""))


def test_the_player_stops_at_a_gap_and_says_so(show, out):
    rewards = np.zeros(7000)
    rewards[[100, 6500]] = 1
    camera = np.ones((7000, 2))
    camera[6900] = 150
    demoprep.convert(Trajectory("run", {"camera": camera}, rewards), out)
    page = show(out, "--episode", "run", "--from-step", "500")
    notice = page.locator(".gap:visible")
    wait_for_step(page, 500)
    assert not notice.count()

    for key in ["Shift+ArrowLeft", "ArrowLeft"]:
        page.keyboard.press(key)
        assert step_of(page) == 480
    assert notice.inner_text() == "The page leaves out steps 0 to 479."

    page.keyboard.press("n")
    wait_for_step(page, 6399)
    page.keyboard.press("Shift+ArrowLeft")
    page.evaluate(STOP_THE_CLOCK)
    page.keyboard.press("Space")
    page.evaluate("runFor(5000)")
    assert page.inner_text(".play") == "Play"
    page.keyboard.press("ArrowRight")
    assert step_of(page) == 6399
    assert "leaves out steps 6,400 to 6,879" in notice.inner_text()
    notice.locator("a").click()
    wait_for_step(page, 6880)


@pytest.mark.parametrize("recipe", ["raw", "vpt"])
def test_a_transition_names_the_buttons_and_the_turn(show, tmp_path, out, recipe):
    write_vpt(tmp_path / "src/run", [vpt_line(["w"], dx=-20, buttons=[0])] * 3)
    cli("convert", tmp_path / "src", out, "--recipe", recipe)
    text = show(out).inner_text(".transition")
    assert "attack" in text and "forward" in text and "left 3°" in text
    assert "raw" not in text


def test_a_short_video_is_a_warning_like_any_other(show, tmp_path, out):
    write_vpt(tmp_path / "src/short", [vpt_line(["w"])] * 12, frames=8)
    write_vpt(tmp_path / "src/sound", [vpt_line(["w"])] * 10)
    cli("convert", tmp_path / "src", out)
    (warning,) = inspect(out)["warnings"]
    page = show(tmp_path / "src")
    assert page.inner_text(".alerts") == "1 warning"
    assert page.inner_text("#summary dd:right-of(dt:text-is('episodes'))") == "18"
    assert warning["message"] in page.inner_text("#episodes")
    assert warning["message"] in page.inner_text("#warnings")
    assert warning["remedy"] in page.inner_text("#warnings")


def test_a_sound_recording_plays_in_place_of_a_broken_one(show, source, out):
    (source / "MineRLTreechop-v0/v3_run-0/recording.mp4").write_bytes(video_bytes(0, 20))
    (skipped,) = demoprep.convert(source, out).skipped
    page = show(source, "--episode", "v3_run-0")
    assert skipped.reason in page.inner_text("#skipped")
    assert "1 skipped recording" in page.inner_text(".alerts")
    assert sorted(page.locator(".player h3").all_inner_texts()) == ["v3_run-1", "v3_run-2"]


def test_a_finger_scrolls_over_the_timeline_and_seeks_by_a_tap_or_sideways(show, out):
    page = show(demoprep.convert(painted_run(size=(8, 8)), out).path)
    page.set_viewport_size(PHONE)
    touch = page.context.new_cdp_session(page)

    def swipe(right, down):
        """Moves a finger from the middle of the timeline, and returns how far the page scrolled."""
        page.locator(".tracks").evaluate("tracks => tracks.scrollIntoView({block: 'center'})")
        box = page.locator(".tracks").bounding_box()
        x, y = box["x"] + box["width"] * 60.5 / 120, box["y"] + box["height"] / 2
        before = page.evaluate("scrollY")
        for number, kind in enumerate(["touchStart", *["touchMove"] * 4]):
            point = {"x": x + right * box["width"] * number / 4, "y": y + down * number / 4}
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return page.evaluate("scrollY") - before

    swipe(0, 0)
    wait_for_step(page, 60)
    swipe(0.25, 0)
    wait_for_step(page, 90)
    assert swipe(0, -120) > 0
    assert step_of(page) == 90


def test_the_readout_shows_all_of_many_events_and_a_long_macro(show, out):
    macro = "walk_to_the_nearest_tree_and_" * 5
    items = [f"stripped_dark_oak_log_number_{number}" for number in range(4)]
    counts = {f"inventory.{item}": [0, 1, 1, 1] for item in items}
    recipe = Recipe(macros={"define": {macro: [0, 0]}, "mode": "segment"})
    demoprep.convert(Trajectory("run", {"forward": [1, 1, 1]}, None, None, counts), out, recipe)
    page = show(out)
    page.set_viewport_size(PHONE)
    assert readout(page)["action"].endswith(macro)
    assert readout(page)["events"] == ", ".join(f"gain:{item} +1" for item in items)
    is_whole = "dd => dd.scrollHeight <= dd.clientHeight && dd.scrollWidth <= dd.clientWidth"
    assert page.locator(".readout dd").evaluate_all(f"all => all.every({is_whole})")


def test_the_keys_work_on_a_new_page_and_after_any_control_and_the_step_is_kept(show, out):
    rewards = np.arange(120) % 30 == 29
    page = show(demoprep.convert(painted_run(size=(8, 8)).replace(rewards=rewards), out).path)
    page.evaluate(STOP_THE_CLOCK)
    page.keyboard.press("n")
    wait_for_step(page, 29)

    page.get_by_label("Next reward").click()
    page.keyboard.press("Space")
    assert (page.inner_text(".play"), step_of(page)) == ("Pause", 59)

    page.get_by_label("Speed").focus()
    page.get_by_label("Speed").select_option("4")
    for key, step in [("n", 89), ("ArrowLeft", 88), ("ArrowUp", 89), ("ArrowRight", 90)]:
        page.keyboard.press(key)
        wait_for_step(page, step)
    assert page.get_by_label("Speed").input_value() == "4"

    page.reload()
    wait_for_step(page, 90)


def test_like_warnings_name_the_goal_and_share_a_remedy(show, source):
    for number in range(3):
        rewards = np.zeros(30)
        rewards[-1] = 42
        camera = np.full((30, 2), 100.0 if number else 1.0)
        arrays = {"reward": rewards, "action$camera": camera}
        write_minerl(source / f"MineRLTreechop-v0/v3_run-{number}", 30, arrays=arrays)
    page = show(source)
    goal, spikes = page.locator("#warnings .card").all()
    assert goal.inner_text().count("its return 42 misses the goal of 64") == 3
    assert goal.inner_text().count("--goal-return") == 1 and "--exclude" not in goal.inner_text()
    assert spikes.locator("code").inner_text().endswith("--exclude=v3_run-1 --exclude=v3_run-2")
    spikes.locator("code").click()
    assert page.evaluate("String(getSelection())") == spikes.locator("code").text_content()
    assert "do not add up" not in page.inner_text("#warnings")

    write_minerl(source / "MineRLTreechop-v0/v3_run-0", 30)
    assert "do not add up" in show(source).inner_text("#warnings")
    assert "do not add up" in cli("inspect", source).out


# The parts of an element's name that take more than one line.
BROKEN_WORDS = """element => [...element.firstElementChild.childNodes].filter((node) => {
  const range = document.createRange();
  range.selectNodeContents(node);
  return new Set([...range.getClientRects()].map((box) => box.top)).size > 1;
}).map((node) => node.textContent)"""


def test_nothing_needs_a_hover_and_names_break_at_their_joints(show, out):
    name = "synthetic_woodcutter_" * 3
    recipe = Recipe(macros={"define": {"stride": ["forward", "noop"]}})
    demoprep.convert(painted_run(name, ticks=20, size=(8, 8)), out, recipe)
    page = show(out)
    page.set_viewport_size(PHONE)
    assert "stride (macro: forward, noop)" in page.inner_text("#distributions")
    page.locator(".counts summary").first.click()
    assert page.locator(".counts p:visible").inner_text().split() == ["20", "1"]
    assert "obs/pov, oldest first" in page.inner_text("#transitions")
    for selector in [".player h3", "#episodes .place"]:
        assert page.locator(selector).evaluate(BROKEN_WORDS) == []


# Robot data

JOINTS = [ODD_NAME, *(f"left_arm_joint_{number}" for number in range(43))]
FOREIGN_WORDS = ["minecraft", "minerl", "tick", "reward", "return", "macro", "primitive"]
RAW = Recipe(actions={"kind": "raw"}, frame_stack=1)


def joint_columns(episode, rows):
    """At row t, joint j is told to go to t + 100 j, and is at the negative of that."""
    targets = np.add.outer(np.arange(rows), 100.0 * np.arange(len(JOINTS)))
    return {"action": targets.tolist(), "observation.state": (-targets).tolist()}


def plotted_values(page):
    """For each plot of the first player, its label and then the values that it shows."""
    texts = "plot => [...plot.querySelectorAll('.name, output')].map((one) => one.textContent)"
    plots = page.locator("#player-1 .plot").evaluate_all(f"all => all.map({texts})")
    return [(label, *map(float, values)) for label, *values in plots]


def shown_paints(page):
    """The (episode, tick) that is painted in each camera of the first player."""
    urls = page.locator("#player-1 canvas").evaluate_all("all => all.map((one) => one.toDataURL())")
    return [read_paint(decoded([url.partition(",")[2]])[0]) for url in urls]


@pytest.mark.parametrize("is_dataset", [False, True])
def test_a_robots_cameras_and_plots_follow_the_step(show, tmp_path, out, is_dataset):
    path = write_lerobot(tmp_path / "arm", [12, 30], cameras=[FRONT, WRIST], columns=joint_columns)
    feature = {"dtype": "float64", "shape": [len(JOINTS)], "names": JOINTS}
    edit_info(path, {"action": feature, "observation.state": feature})
    if is_dataset:
        path = demoprep.convert(path, out).path
    page = show(path, "--episode", "*1")
    assert page.inner_text(".instruction") == TASKS[1]
    assert page.locator(".films figcaption").all_inner_texts() == ["images.front", "images.wrist"]

    lines = page.locator(".lines").last
    lines.click(position={"x": lines.bounding_box()["width"] * 25.5 / 30, "y": 9})
    wait_for_step(page, 25)
    assert readout(page) == {"step": "25 0:02.50"}
    assert shown_paints(page) == [(1, 25), (1, 1025)]
    expected = [(name, 25 + 100 * j, -25 - 100 * j) for j, name in enumerate(JOINTS)]
    assert plotted_values(page) == expected
    cursor = lines.evaluate("box => parseFloat(getComputedStyle(box, '::after').left)")
    assert cursor == pytest.approx(lines.bounding_box()["width"] * 25.5 / 30, abs=1.5)

    for text in page.inner_text("main"), cli("inspect", path).out.partition("\n")[2]:
        assert [word for word in FOREIGN_WORDS if word in text.lower()] == []
        assert "10 steps a second" in text and "images.wrist 64x64" in text and TASKS[0] in text
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator(".plots").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("#odd").count() == 0


@pytest.mark.parametrize("truncated", [False, True])
def test_cameras_stand_side_by_side_and_no_closing_frame_is_made_up(show, out, truncated):
    sizes = {"front": (48, 64), "tall": (64, 36), "<i id=odd>": (32, 32)}
    frames = {
        name: np.array([painted(0, t, size) for t in range(6)]) for name, size in sizes.items()
    }
    texts = ["reach"] * 3 + [ODD_NAME] * 3
    run = Trajectory("run", np.ones((6, 2)), frames=frames, text=texts, truncated=truncated)
    page = show(demoprep.convert(run, out, RAW).path)
    boxes = [canvas.bounding_box() for canvas in page.locator("canvas").all()]
    assert len({(round(box["y"]), round(box["height"])) for box in boxes}) == 1
    aspects = sorted(box["width"] / box["height"] for box in boxes)
    assert aspects == pytest.approx([36 / 64, 1, 64 / 48], rel=0.01)

    assert readout(page) == {"step": "0 ", "instruction": "reach"}
    page.keyboard.press("Shift+ArrowRight")
    wait_for_step(page, 5)
    assert readout(page)["instruction"] == ODD_NAME and page.locator("#odd").count() == 0

    last_row = page.locator(".transition").last
    sources = last_row.locator("img").evaluate_all("all => all.map((image) => image.src)")
    ticks = [read_paint(decoded([url.partition(",")[2]])[0])[1] for url in sources]
    assert ticks == ([4, 4, 4, 5, 5, 5] if truncated else [5, 5, 5])
    assert ("No observation was recorded" in last_row.inner_text()) != truncated


def test_many_fields_without_frames_are_plotted_and_a_spike_shows(show, out):
    actions = {f"arm_{number}": np.full((1000, 3), number + 0.5) for number in range(16)}
    actions["arm_9"][777, 2] = 99
    states = {"state.arm_9": np.full((1000, 3), 9.5), "depth": np.zeros((1000, 9, 9))}
    page = show(demoprep.convert(Trajectory("run", actions, observations=states), out, RAW).path)
    assert page.locator(".panel h4").first.inner_text().split() == [
        "controls/arm_9",
        "obs/state.arm_9",
    ]
    assert len(plotted_values(page)) == 48 and "Too large to plot: obs/depth" in page.inner_text(
        ".data"
    )
    heights = page.locator("path.action").evaluate_all(
        "all => all.map((one) => one.getBBox().height)"
    )
    assert np.flatnonzero(heights).tolist() == [2]


@pytest.mark.parametrize("steps", [60, 374, 1000])
def test_a_plots_spike_stands_under_the_cursor_of_its_step(show, out, steps):
    spike = steps * 3 // 5
    page = show(demoprep.convert(Trajectory("run", np.eye(steps)[:, [spike]]), out, RAW).path)
    line = page.locator("path.action")
    points = np.array(line.get_attribute("d")[1:].split(), int).reshape(-1, 2).cumsum(axis=0)
    left, _, width, _ = map(float, page.get_attribute(".lines svg", "viewBox").split())
    share = (points[points[:, 1].argmin(), 0] - left) / width
    assert share == pytest.approx((spike + 0.5) / steps, abs=0.005)


def test_large_values_keep_their_digits_and_the_clock_carries_over(show, out):
    values = np.tile([20_031, -1_234_567, 1234.4, 3e9, 0.5], (2, 1))
    page = show(demoprep.convert(Trajectory("run", values, fps=1 / 59.999), out, RAW).path)
    page.keyboard.press("ArrowRight")
    wait_for_step(page, 1)
    assert [value for _, value in plotted_values(page)] == [20_031, -1_234_567, 1234, 3e9, 0.5]
    assert readout(page) == {"step": "1 1:00.00"}


def test_a_robots_action_named_camera_is_no_turn_of_a_players_view(show, tmp_path):
    def pan_and_tilt(episode, rows):
        return {"action": None, "action.camera": [[120.0, 5.0]] * rows}

    page = show(write_lerobot(tmp_path / "head", [5], cameras=[], columns=pan_and_tilt))
    assert plotted_values(page)[:2] == [("0", 120), ("1", 5)]
    text = page.inner_text("main")
    assert [word for word in ["yaw", "sharpest turn", "spike"] if word in text] == []


def test_a_source_names_every_episode_that_convert_skips(show, tmp_path, out):
    root = write_lerobot(tmp_path / "arm", [9] * 8, "v2.1")
    video_path(root, 1, "v2.1").unlink()
    video_path(root, 5, "v2.1").write_bytes(video_bytes(0, 4))
    video_path(root, 6, "v2.1").write_text("version https://git-lfs.github.com/spec/v1\n")
    skipped = demoprep.convert(root, out).skipped
    assert len(skipped) == 3
    for text in show(root).inner_text("#skipped"), cli("inspect", root).out:
        assert all(one.name in text and one.reason in text for one in skipped)
