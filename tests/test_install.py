"""What is installed, and not only the checkout, works."""

import os
import shutil
import subprocess
import sys

from helpers import ROOT


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install(requirement, site):
    """Build a wheel of the requirement, and install it. Return the package's files."""
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    flags = ["--no-deps", "--no-build-isolation", "--no-compile"]
    run(*pip, "install", *flags, "--target", site, requirement)
    files = [path for path in (site / "demoprep").rglob("*") if path.is_file()]
    return {path.relative_to(site): path.read_bytes() for path in files}


def test_an_installed_copy_runs_outside_the_checkout(tmp_path):
    project = tmp_path / "project"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "demoprep", project / "demoprep", ignore=caches)
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, project)
    author = "-c user.name=test -c user.email=test@example.com"
    for arguments in "init -q", "add .", f"{author} commit -qm all":
        run("git", *arguments.split(), cwd=project)

    site = tmp_path / "site"
    assert install(project, site) == install(f"git+{project.as_uri()}", tmp_path / "from-git")

    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    options = {"cwd": tmp_path, "env": environment}
    where = run(sys.executable, "-c", "import demoprep; print(demoprep.__file__)", **options)
    assert str(site) in where
    for arguments in (
        "sample src --episodes 1",
        "convert src out --recipe dqfd",
        "inspect out --html r.html",
    ):
        printed = run(site / "bin/demoprep", *arguments.split(), **options)
    assert "v3_synthetic_woodcutter-00" in printed
    assert (tmp_path / "r.html").exists()
