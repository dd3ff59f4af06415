"""What the sources of robot data declare: the kind of robot, and the names of its joints."""

import json
from typing import NamedTuple, Self

from demoprep.data.declared import Declarations


class Robot(NamedTuple):
    """Each part is empty if nothing is declared.

    Attributes:
        types: The kinds of robot.
        components: By a field's key, the names of its components, if no two sources disagree.
    """

    types: list[str]
    components: dict[str, list[str]]

    @classmethod
    def of(cls, declared: Declarations) -> Self:
        tables = [json.loads(one.robot) for one in sorted(declared) if one.robot]
        types = {str(table["robot_type"]) for table in tables if table.get("robot_type")}
        namings: dict[str, set[tuple[str, ...]]] = {}
        for table in tables:
            for key, field in table.get("fields", {}).items():
                if names := field.get("names"):
                    namings.setdefault(key, set()).add(tuple(map(str, names)))
        components = {key: list(names.pop()) for key, names in namings.items() if len(names) == 1}
        return cls(sorted(types), components)
