"""Every setting that affects a dataset's content, with what was fitted."""

from demoprep.recipe.recipe import Recipe, preset_names, preset_text

__all__ = ["Recipe", "preset_names", "preset_text"]
