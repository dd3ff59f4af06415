"""`from demoprep.interop import minerl` in place of `import minerl`, for `minerl.data` alone."""

from demoprep.interop.minerl import data

__all__ = ["data"]
