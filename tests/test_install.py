"""What is installed, and not only the checkout, works."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, way):
    project, site, pip = (
        tmp_path / "project",
        tmp_path / "site",
        (sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"),
    )
    shutil.copytree(
        ROOT / "demoprep", project / "demoprep", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, project)
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, project)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for arguments in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -qm all",
        ):
            run("git", *arguments.split(), cwd=project)
        requirement = f"git+{project.as_uri()}"
    flags = ["--no-deps", "--no-build-isolation", "--no-compile"]
    run(*pip, "install", *flags, "--target", site, requirement)
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    options = {"cwd": tmp_path, "env": environment}
    assert str(site) in run(
        sys.executable, "-c", "import demoprep; print(demoprep.__file__)", **options
    )
    for arguments in (
        "sample src --episodes 1",
        "convert src out --recipe dqfd",
        "inspect out --html r.html",
    ):
        printed = run(site / "bin/demoprep", *arguments.split(), **options)
    assert "v3_synthetic_woodcutter-00" in printed and (tmp_path / "r.html").exists()
