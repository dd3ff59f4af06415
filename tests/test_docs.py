"""The manual's code runs, its links lead somewhere, and it lists what is public.

Blocks of `sh`, `python` and `toml` run, except for `pip install`. A block that cannot run here,
such as a download, has the language `text`.
"""

import importlib
import json
import multiprocessing
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, SAMPLE_DATA, cli

import demoprep

README = ROOT / "README.md"
GUIDES = [README, ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/how-to").glob("*.md"))]
"""The pages that must work outside a clone, where there is no `sample_data`."""
ROBOT_GUIDE = ROOT / "docs/how-to/train-on-robot-data.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES_WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text())]


def blocks(page, language):
    return [code for found, code in BLOCK.findall(page.read_text()) if found == language]


def run_commands(block, sample):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if not words or words[:2] == ["pip", "install"]:
            continue
        assert words[0] == "demoprep", f"mark a block that cannot run as `text`: {line}"
        if words[1] == "sample":
            shutil.copytree(sample(*words[3:]), words[2])
            continue
        result = cli(*words[1:])
        assert result.status == 0, f"{line}\n{result.err}"


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    """Runs a file as the main module, and gives what it printed.

    It runs in this process, because a new one would spend seconds on importing PyTorch.
    """
    monkeypatch.chdir(tmp_path)
    start_method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)  # As on Windows and macOS.

    def run(path, *arguments):
        monkeypatch.syspath_prepend(path.parent)
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    yield run
    multiprocessing.set_start_method(start_method, force=True)


@pytest.fixture
def run_example(run_script):
    pytest.importorskip("torch")
    return lambda name: run_script(ROOT / f"examples/{name}.py", "--brief")


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_page(page, tmp_path, run_script, sample):
    """Run a page's commands, and then all of its Python as one script. Return what that prints."""
    script = "".join(blocks(page, "python"))
    for library in ["torch", "lightning"]:
        if re.search(rf"^(import|from) (demoprep\.interop\.)?{library}\b", script, re.MULTILINE):
            pytest.importorskip(library)
    if page not in GUIDES:
        (tmp_path / "sample_data").symlink_to(SAMPLE_DATA)

    for block in blocks(page, "sh"):
        run_commands(block, sample)
    for number, block in enumerate(blocks(page, "toml")):
        recipe = demoprep.Recipe(**tomllib.loads(block))
        assert len(demoprep.convert(SAMPLE_DATA, f"toml-{number}", recipe))
    (tmp_path / "page.py").write_text(script)
    return run_script(tmp_path / "page.py")


@pytest.mark.parametrize(
    "page", [page for page in PAGES_WITH_CODE if page != ROBOT_GUIDE], ids=lambda page: page.name
)
def test_code_runs(page, tmp_path, run_script, sample):
    run_page(page, tmp_path, run_script, sample)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_installs_what_it_imports(page):
    script = "".join(blocks(page, "python"))
    imported = re.findall(r"^(?:import|from) (?:demoprep\.interop\.)?(\w+)", script, re.MULTILINE)
    installs = " ".join(re.findall(r"pip install .*", page.read_text()))
    assert installs
    for extra in {"torch", "gymnasium", "minari"}.intersection(imported):
        assert extra in installs


def robot_errors(printed):
    """Return the errors of the policy and of the baseline, by the side of the split."""
    lines = re.findall(r"^(\S+) error: policy (\S+), mean action (\S+)$", printed, re.MULTILINE)
    return {side: (float(policy), float(baseline)) for side, policy, baseline in lines}


def test_the_robot_guide_beats_its_baseline(tmp_path, run_script, sample):
    policy, baseline = robot_errors(run_page(ROBOT_GUIDE, tmp_path, run_script, sample))["held-out"]
    assert policy < 0.6 * baseline


@pytest.mark.parametrize("name", ["g1/v21", "g1/v30", "internvla_v21", "gr00t_v20", "droid_v30"])
def test_the_robot_guide_on_real_data(name, real, tmp_path, run_script):
    """The real dataset takes the place of the sample."""
    printed = run_page(ROBOT_GUIDE, tmp_path, run_script, lambda *flags: real / "robots" / name)
    policy, baseline = robot_errors(printed)["training"]
    assert policy < baseline

    ready = demoprep.open("ready")
    info = json.loads((tmp_path / "ready-lerobot/meta/info.json").read_text())
    assert not ready.skipped
    assert info["total_frames"] == len(ready.windows())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            assert anchor in anchors(target), file


def test_the_readme_lists_every_page():
    manual = README.read_text().partition("## Manual")[2]
    listed = re.findall(r"\]\((docs/[^)#]*)\)", manual)
    assert sorted(ROOT / file for file in listed) == sorted((ROOT / "docs").rglob("*.md"))


def test_the_reference_lists_exactly_what_is_public():
    pytest.importorskip("torch")
    sections = re.split(r"^## `(.*)`", (ROOT / "docs/reference.md").read_text(), flags=re.MULTILINE)
    for module, text in zip(sections[1::2], sections[2::2], strict=True):
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?`) \|", text, re.MULTILINE)))
        assert sorted(listed) == sorted(importlib.import_module(module).__all__)


def test_dagger_example(run_example, tmp_path):
    printed = run_example("dagger")
    returns = dict(re.findall(r"^  (\w+) +([\d.]+) ", printed, re.MULTILINE))
    assert list(returns) == ["cloning", "DAgger", "expert"]
    assert float(returns["expert"]) == 8

    cloning = demoprep.open(tmp_path / "out/dagger/cloning")[:]
    dagger = demoprep.open(tmp_path / "out/dagger/dagger")[:]
    assert len(cloning) == len(dagger) == 200
    assert (cloning.action == cloning.extras["expert"]).all()
    # The expert plays the first round, and the learner the second.
    agrees = dagger.action == dagger.extras["expert"]
    assert agrees[:100].all()
    assert not agrees[100:].all()


@pytest.mark.parametrize("example", ["behaviour_cloning", "dqfd"])
def test_examples(example, run_example, tmp_path):
    printed = run_example(example)
    random, trained, scripted = map(float, re.findall(r"^  \w+ +([\d.]+)$", printed, re.MULTILINE))
    assert random < scripted == 8
    assert example == "dqfd" or trained > random
    out = tmp_path / "out" / example
    assert (out / "policy.pt").stat().st_size
    assert demoprep.Recipe.load(out / "recipe.toml") == demoprep.open(out / "dataset").recipe


def test_the_action_chunks_example_beats_random_play(run_example):
    printed = run_example("action_chunks")
    means = re.findall(r"^  (\w+) +([\d.]+) \+- [\d.]+$", printed, re.MULTILINE)
    returns = {name: float(mean) for name, mean in means}
    assert list(returns) == ["random", "single", "chunks", "scripted"]
    assert returns["chunks"] > returns["random"] + 1
    assert returns["scripted"] == 8


@pytest.fixture
def action_chunks(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("action_chunks")


def test_chunks_are_played_from_the_histories_of_training(action_chunks, tmp_path):
    recipe = demoprep.convert(SAMPLE_DATA, tmp_path / "fit", action_chunks.RECIPE).recipe
    runs = []
    game = action_chunks.SyntheticTreechop()
    env = action_chunks.OpenLoop(action_chunks.RecipeEnv(game, recipe, record=runs.append))
    turn_right = 5  # It changes every frame, so that a wrong order would show.
    seen = []
    for seed in range(2):
        obs, _ = env.reset(seed=seed)
        for _ in range(4):
            seen.append(obs["pov"])
            obs, *_ = env.step([turn_right] * 3)
    env.close()

    played = demoprep.convert(runs, tmp_path / "played", recipe)
    windows = played.windows(obs=action_chunks.OBS_OFFSETS, stride=3)[:]
    assert not windows.obs_valid.all()
    np.testing.assert_array_equal(seen, windows.obs["pov"])


def test_the_chunk_loss_ignores_padding_and_unlabelled_steps(action_chunks):
    torch = pytest.importorskip("torch")
    logits = torch.zeros(1, 3, 2, requires_grad=True)
    batch = SimpleNamespace(
        action=torch.tensor([[-1, 1, 1]]), action_valid=torch.tensor([[True, True, False]])
    )
    action_chunks.chunk_loss(logits, batch).backward()
    assert logits.grad.any(dim=2).tolist() == [[False, True, False]]


def test_the_next_frame_example_beats_both_baselines(run_example):
    printed = run_example("next_frame")
    errors = re.findall(r"^  [a-z ]+ ([\d.]+)$", printed, re.MULTILINE)
    copying, without_actions, with_actions = map(float, errors)
    assert with_actions < 0.8 * without_actions < 0.8 * copying
