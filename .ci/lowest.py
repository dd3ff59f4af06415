"""Prints the lowest versions that pyproject.toml allows, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [
    *project["dependencies"],
    *extras["gymnasium"],
    *extras["minari"],
    *extras["lerobot"],
    *extras["dask"],
]:
    if bound := re.fullmatch(r"([\w-]+)(\[\w+\])?>=([\d.]+)", requirement):
        print(f"{bound[1]}=={bound[3]}")
