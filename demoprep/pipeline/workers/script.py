"""Keeping the user's script from running again in a new interpreter.

`multiprocessing` imports the script in each process that it does not fork. It documents no way to
prevent that, nor to tell that it is under way: `parent_process()` is still None then. So this file,
and no other, relies on how it is done.
"""

import signal
import sys
import threading
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from multiprocessing.context import SpawnContext, SpawnProcess

ADD_GUARD = 'put the script\'s work under `if __name__ == "__main__":`'

# Hiding the script changes a module that all threads share, so workers start one at a time.
_starting = threading.Lock()


class _ScriptlessProcess(SpawnProcess):
    def start(self) -> None:
        script = sys.modules["__main__"]
        with _starting, ExitStack() as undo:
            # multiprocessing does not import a script again whose import name is `__main__`.
            undo.callback(setattr, script, "__spec__", getattr(script, "__spec__", None))
            script.__spec__ = ModuleSpec("__main__", loader=None)
            # The child inherits this block, so Ctrl-C prints no traceback from its imports.
            if sys.platform != "win32":
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            super().start()


class ScriptlessContext(SpawnContext):
    """Starts new interpreters that are not told of the script."""

    Process = _ScriptlessProcess


def is_importing_script() -> bool:
    """Whether this is a new process that is still running the top level of the user's script."""
    # Such a process imports the script under this name, and only then makes it `__main__`.
    script = sys.modules.get("__mp_main__")
    if script is None or script is sys.modules["__main__"]:
        return False
    return script.__name__ == "__mp_main__"
