"""The entry points through which every Lightning `Trainer` asks for callbacks.

Lightning imports this module in any program, so it imports nothing heavy, and adds nothing to a
program that has not imported `demoprep.interop.torch`.
"""

import sys


def for_lightning() -> list[object]:
    return _callbacks("lightning.pytorch")


def for_pytorch_lightning() -> list[object]:
    return _callbacks("pytorch_lightning")


def _callbacks(package: str) -> list[object]:
    if "demoprep.interop.torch" not in sys.modules:
        return []
    from demoprep.interop.torch.callback import new_callback

    return [new_callback(package)]
