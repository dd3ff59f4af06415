"""Turn recorded demonstrations into replay files, and read them back in batches.

The public names are those in `__all__` here, in `demoprep.replay` and in the modules of
`demoprep.interop`. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from demoprep import migrations
from demoprep.errors import DatasetError, DemoprepError, TrajectoryError, UsageError

if TYPE_CHECKING:
    from demoprep.data.trajectory import Trajectory
    from demoprep.exporting.export import export
    from demoprep.pipeline.convert import convert
    from demoprep.reader.batch import Batch, ClipBatch, WindowBatch
    from demoprep.reader.dataset import Dataset, open
    from demoprep.reader.mix import mix
    from demoprep.recipe import Recipe
    from demoprep.sources.loading import trajectories

__all__ = [
    "Batch",
    "ClipBatch",
    "Dataset",
    "DatasetError",
    "DemoprepError",
    "Recipe",
    "Trajectory",
    "TrajectoryError",
    "UsageError",
    "WindowBatch",
    "convert",
    "export",
    "mix",
    "open",
    "trajectories",
]

migrations.install()

# These names are imported on first use, so that `demoprep --help` loads no NumPy and a reader
# loads no PyAV.
_MODULE_OF = {
    "Batch": "reader.batch",
    "ClipBatch": "reader.batch",
    "Dataset": "reader.dataset",
    "Recipe": "recipe",
    "Trajectory": "data.trajectory",
    "WindowBatch": "reader.batch",
    "convert": "pipeline.convert",
    "export": "exporting.export",
    "mix": "reader.mix",
    "open": "reader.dataset",
    "trajectories": "sources.loading",
}

# A type checker that saw `__getattr__` would accept every misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'demoprep' has no attribute {name!r}")
        module = import_module(f"demoprep.{_MODULE_OF[name]}")
        return getattr(module, name)

    def __dir__() -> list[str]:
        return list(__all__)
