"""The lossless pictures of a transition's stacked frames."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.recipe.sections import Images
from demoprep.report.png import png_data_uri
from demoprep.shaping.images import shape_image
from demoprep.shaping.spec import DatasetSpec
from demoprep.shaping.stacks import ZEROS, stack_steps

# These bound the page's size, whatever the data. The side is the longer one, in pixels.
_STACK_SIDE = 128
_STACK_BYTES = 200_000
_MOST_FRAMES = 16
# PNG's headers, a byte for each line of pixels, and the markup around a picture fit in this.
_OVERHEAD_BYTES = 400
_BASE64_GROWTH = 4 / 3


@dataclass(frozen=True)
class FrameStack:
    """The stacked frames of one observation."""

    images: list[str]
    """The newest frames, as many as fit, as `data:` addresses from the oldest to the newest."""
    depth: int
    """How many frames the observation has."""
    is_scaled_down: bool


class StackPictures:
    """Says which frames the picture of a stack needs, and makes it from them."""

    def __init__(self, spec: DatasetSpec) -> None:
        assert spec.frame
        self._recipe = spec.recipe
        self._size = size_within(spec.frame, _STACK_SIDE)
        self._is_scaled_down = self._size != spec.frame[:2]
        self._zeros = np.zeros((*self._size, spec.frame[2]), np.uint8)
        fitting = _STACK_BYTES // self._zeros.nbytes
        self._shown_depth = min(spec.recipe.frame_stack, fitting, _MOST_FRAMES)

    @property
    def most_bytes(self) -> int:
        """What one stack takes on the page if its frames do not compress at all."""
        return round(self._shown_depth * (self._zeros.nbytes + _OVERHEAD_BYTES) * _BASE64_GROWTH)

    def observations(self, step: int) -> list[int]:
        """The observations whose frames the stack before this step shows."""
        return [number for number in self._stack(step) if number != ZEROS]

    def scaled_down(self, frame: Array) -> Array:
        """A copy of a (height, width, channels) frame, at the size that a stack shows."""
        return shape_image(frame, Images(size=self._size)).copy()

    def stack(self, step: int, frames: Mapping[int, Array]) -> FrameStack:
        """The stack before this step, given the scaled down frames of its `observations`."""
        stacked = [
            self._zeros if number == ZEROS else frames[number] for number in self._stack(step)
        ]
        return FrameStack(
            images=[png_data_uri(frame) for frame in stacked],
            depth=self._recipe.frame_stack,
            is_scaled_down=self._is_scaled_down,
        )

    def _stack(self, step: int) -> list[int]:
        stack = stack_steps(np.array(step), self._shown_depth, self._recipe.padding)
        return list(stack.tolist())


def size_within(frame: FrameShape, longest_side: int) -> tuple[int, int]:
    """The height and width of a frame that is shrunk, if need be, and keeps its proportions."""
    height, width, _ = frame
    scale = min(longest_side / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)
