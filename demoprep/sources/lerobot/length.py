"""Judges an episode whose table has another number of rows than its listing says.

Either the listing is stale, or rows were lost or written twice. The first evidence decides.

1. A video has a frame for each row, so the files agree and only the listing is wrong.
2. Each row follows the one before. They are sound then, but if they are too few, some are lost.

Otherwise a row's next observation may be that of another step.
"""

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.notices import Effect, Notice
from demoprep.media.blobs import DOWNLOAD_AGAIN


def length_notice(rows: int, listed: int, *, is_filmed: bool, steps: Array | None) -> Notice:
    """Say what the difference means for the rows.

    Args:
        is_filmed: Whether a video has as many frames as there are rows.
        steps: The (rows,) time of each row in steps, if it is known.
    """
    counts = f"it has {counted(rows, 'row')}, and is listed with {listed:,}"
    if is_filmed:
        return Notice(f"{counts}; its video agrees with the rows")
    fix = f"{DOWNLOAD_AGAIN}, or mend its length in meta/episodes"
    if steps is None:
        return Notice(f"{counts}, and nothing shows which is right; {fix}", Effect.MAY_SHIFT)
    if len(breaks := np.flatnonzero(np.round(np.diff(steps)) != 1)):
        doubt = f"row {breaks[0] + 1:,} does not follow the one before"
        return Notice(f"{counts}, and {doubt}; {fix}", Effect.MAY_SHIFT)
    if rows < listed:
        return Notice(f"{counts}, so its start or its end may be lost; {fix}", Effect.LOST_END)
    return Notice(f"{counts}; each row follows the one before")
