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
    write_minerl,
)
from playwright.sync_api import sync_playwright

import demoprep
from demoprep import Recipe, Trajectory

ODD_NAME = "<b id=odd>&amp;\"'<img src=x>"
WINDOW = {"width": 800, "height": 600}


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
    page, events = browser.new_page(), []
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
    assert [float(cells[-2]) for cells in texts] == rewards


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
    run = painted_run(actions=actions, observations={"inventory.log": logs})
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
