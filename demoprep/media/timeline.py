"""What a video's time stamps say: its frame rate, and where frames are lost or extra.

Frames are paired with ticks by their numbers, and a frame's number is its position among those that
decode. So one lost frame shifts all that follow it, and only the time stamps show that. Here # is a
frame that decodes, K is a key frame that does, and x is a frame that is lost:

    time, in frames   0  1  2  3  4  5  6  7  8  9  10 11
    the video         x  x  K  #  #  x  #  #  K  #  #  x
    frame number            0  1  2     3  4  5  6  7

    count           8
    late_start      2
    lost_at_start   2 if the file still holds their packets, and otherwise 0
    breaks          (Break(frame=3, lost=1),)
    damaged         (range(3, 5),) if frames 3 and 4 are predicted from the lost one
    intact_until    3
    lost_at_end     1

This module only describes. Each source decides what it can accept.
"""

from dataclasses import dataclass

# A frame rate within this share of the tick rate counts as the tick rate.
_RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Break:
    """A point after which the frames' numbers are out of step with their times."""

    frame: int
    """The number of the first frame after the break."""
    lost: int
    """How many frames are missing there. An extra frame counts as -1.

    It is 0 at the second of the two breaks that one extra frame can make.
    """

    def __str__(self) -> str:
        if self.lost > 0:
            return f"a gap in its time stamps shows {self.lost} lost before frame {self.frame}"
        return f"its time stamps show an extra frame near frame {self.frame}"


@dataclass(frozen=True)
class Timeline:
    """The timing of a whole video, in frames. With only a `count`, the stamps told nothing."""

    count: int
    """How many frames the video has."""
    rate: float | None = None
    """Frames per second, or None if the stamps do not tell."""
    breaks: tuple[Break, ...] = ()
    """Where frames are lost or extra, between the first frame and the last, in order."""
    damaged: tuple[range, ...] = ()
    """The numbers of the frames whose pictures are predicted from a lost frame, in order."""
    is_regular: bool = True
    """Whether most frames are evenly spaced. They are not when a wall clock stamps them."""
    break_uncertainty: int = 0
    """How many frames a break may be from where the stamps show it, as in an AVI with B-frames."""
    late_start: int = 0
    """How many frame periods after time 0 the first frame comes."""
    may_start_late: bool = False
    """Whether a `late_start` can be harmless, because decoding begins at time 0.

    A video with B-frames is decoded ahead of what it shows, which delays its first frame.
    """
    lost_at_start: int = 0
    """How many frames the file holds before the first one that decodes."""
    lost_at_end: int = 0
    """How many frames the file holds or announces after the last one that decodes."""

    @property
    def lost_within(self) -> int:
        """The number of frames lost at all breaks, less the extra ones."""
        return sum(break_.lost for break_ in self.breaks)

    @property
    def intact_until(self) -> int:
        """The number of frames before the first that may be shifted or damaged."""
        if not self.breaks:
            return self.count
        first_shifted = max(self.breaks[0].frame - self.break_uncertainty, 0)
        if self.damaged:
            return min(first_shifted, self.damaged[0].start)
        return first_shifted

    def break_after(self, frame: int) -> Break | None:
        """The last break, if it may lie between this frame and the video's end."""
        if not self.breaks:
            return None
        last_break = self.breaks[-1]
        if last_break.frame + self.break_uncertainty > frame:
            return last_break
        return None

    def has_other_rate(self, tick_rate: float) -> bool:
        """Whether the video is either resampled, or labelled with a rate that is not the ticks'."""
        if self.rate is None:
            return False
        return abs(self.rate / tick_rate - 1) > _RATE_TOLERANCE

    def duration_ticks(self, tick_rate: float) -> float:
        """How many ticks the video lasts. A resampled video had about that many frames before."""
        frames = self.count + self.lost_within
        rate = self.rate or tick_rate
        return frames * tick_rate / rate

    def describe_rate(self, tick_rate: float) -> str:
        """A clause for a message about a video that has another rate."""
        return f"its frame rate is {self.rate:.3g} fps, and the game's {tick_rate:g}"
