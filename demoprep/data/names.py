"""The names of what a user gives without one. Datasets store them, so none can change."""

DEFAULT_CAMERA = "pov"
"""The camera of frames that come as one array or one video."""

VECTOR = "vector"
"""An action that comes as one array of floats."""

ACTION_ID = "id"
"""An action that comes already numbered."""

ENUM_NONE = "none"
"""The value of an enum that stands for nothing. Its code is always 0."""
