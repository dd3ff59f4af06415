"""A recipe remembers which keys it was given."""

import pickle
from types import MappingProxyType

import demoprep
from demoprep import Recipe, Trajectory


def test_a_pickle_keeps_which_keys_were_given(tmp_path, out):
    run = Trajectory("run", [0], [0])
    source = demoprep.convert(run, tmp_path / "source", Recipe(frame_stack=2, gamma=0.5))
    explicit = pickle.loads(pickle.dumps(Recipe(frame_stack=4)))
    assert explicit == Recipe()
    assert demoprep.convert(source.path, out, explicit).recipe == source.recipe.replace(
        frame_stack=4
    )


def test_a_later_change_to_the_callers_table_does_not_count():
    images = {"gray": True}
    recipe = Recipe(images=images)
    images.clear()
    assert recipe.replace(gamma=0.5).images.gray


def test_the_patch_survives_a_pickle_whatever_held_its_values():
    recipe = Recipe(images=MappingProxyType({"gray": True}), episodes={"exclude": iter(["a"])})
    unpickled = pickle.loads(pickle.dumps(recipe))
    assert unpickled.replace(gamma=0.5) == Recipe(
        gamma=0.5, images={"gray": True}, episodes={"exclude": ["a"]}
    )
