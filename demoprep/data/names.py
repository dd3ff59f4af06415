"""The names that mean the same in any data. Datasets store them, so none can change."""

DEFAULT_CAMERA = "pov"
"""The camera of frames that come as one array or one video."""

TEXT = "text"
"""The enum observation that holds the instruction, if that changes within an episode."""

VECTOR = "vector"
"""An action that comes as one array of floats."""

ACTION_ID = "id"
"""An action that comes already numbered."""

CAMERA = "camera"
"""The action that turns the view, as a mouse does: (pitch, yaw) in degrees."""

CAMERA_PARTS = {"pitch": 0, "yaw": 1}
"""The column of each angle in that action."""

ENUM_NONE = "none"
"""The value of an enum that stands for nothing. Its code is always 0."""
