"""Recognises a converted dataset that is given as a source. `dataset.py` reads its episodes."""

from pathlib import Path

from demoprep.sources.dataset import converted_recordings
from demoprep.sources.source_format import SourceFormat
from demoprep.store.manifest import Manifest, is_ours


class DatasetFormat(SourceFormat):
    """A folder that demoprep wrote. Its episodes keep their stored order.

    A dataset counts only if the user names it. One that lies deeper in a source is passed over,
    because it is usually the output of an earlier conversion of that same source.
    """

    def take_source(self, source: Path) -> bool:
        if not is_ours(source):
            return False
        manifest = Manifest.read(source)
        self.findings.add(source, list(converted_recordings(source, manifest)))
        self.findings.recipes.append(manifest.recipe)
        self.findings.splits.append(manifest.split)
        return True
