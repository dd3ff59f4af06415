"""Recipes: every setting that affects a dataset's content, and what was fitted to the data.

The public `Recipe` (recipe.py) joins three things:

    settings.py   the value of every setting, with the defaults filled in
    patch.py      which of those settings the user gave
    fitted.py     what was learnt from the data, such as the table of actions
"""

from demoprep.recipe.recipe import Recipe

__all__ = ["Recipe"]
