"""What the pickles of earlier releases name, and what that is today.

OLD_NAMES: For each module, the names that it no longer has, and what stands for each.
OLD_STATES: For each module, the classes whose attributes have changed, and the function
    `restore(instance, old_state)` that fills an empty instance. Today these classes pickle as
    plain values, through `__reduce__`, so only an old pickle has a state.
"""

from demoprep.migrations import _demos, _formats, _reader, _recipe, _replay, _store

_PARTS = (_demos, _formats, _reader, _recipe, _replay, _store)  # BRIDGE
OLD_NAMES = {module: names for part in _PARTS for module, names in part.OLD_NAMES.items()}
OLD_STATES = {module: names for part in _PARTS for module, names in part.OLD_STATES.items()}
