"""What each bridge says when the library that it needs is not installed."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("library", "extra", "code"),
    [
        ("minari", "minari", "main(['export', '.', 'x-v0'])"),
        ("pyarrow", "lerobot", "main(['export', '.', 'x', '--format', 'lerobot'])"),
        ("distributed", "dask", "main(['convert', sys.argv[1], 'x', '--scheduler', 'unused'])"),
        ("torch", "torch", "import demoprep.interop.torch"),
        ("gymnasium", "gymnasium", "import demoprep.interop.gymnasium"),
    ],
)
def test_a_missing_extra_says_what_to_install(source, tmp_path, library, extra, code):
    script = f"import sys; from demoprep.cli import main; sys.modules['{library}'] = None; {code}"
    result = subprocess.run(
        [sys.executable, "-c", script, source], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and f'pip install ".[{extra}]"' in result.stderr.splitlines()[-1]
    assert code.startswith("import") or result.stderr.count("\n") == 1
