"""`--macro-reward file.py:function`: the one place where demoprep runs a user's file."""

import runpy
from pathlib import Path
from typing import Any

from demoprep.errors import UsageError, suggest


class FunctionFile:
    """The macro reward function that a reference such as `my.py:reward` names.

    The file is no importable module, so its function cannot be pickled. This object travels to a
    worker as the reference instead, and runs the file again there.
    """

    def __init__(self, reference: str) -> None:
        file, colon, name = reference.rpartition(":")  # A Windows path has a colon of its own.
        if not (colon and file and name.isidentifier()):
            raise UsageError(f"--macro-reward cannot be {reference!r}; write it like my.py:reward")
        path = Path(file).absolute()
        if not path.is_file():
            raise UsageError(f"--macro-reward: there is no file {file}; check the path")

        try:
            file_globals = runpy.run_path(str(path), run_name=path.stem)
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"--macro-reward: {file} failed ({type(error).__name__}: {error}); mend it"
            ) from None
        functions = [key for key, value in file_globals.items() if callable(value)]
        if name not in functions:
            raise UsageError(f"{file} has no function {name!r}; {suggest(name, functions)}")

        # `inspect.unwrap` follows this name, to the function's own name and arguments.
        self.__wrapped__ = file_globals[name]
        self._reference = f"{path}:{name}"

    def __call__(self, total: float, length: int) -> Any:
        return self.__wrapped__(total, length)

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionFile, (self._reference,)
