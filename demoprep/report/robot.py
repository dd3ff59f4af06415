"""What the sources of robot data declare: the kind of robot, and the names of its joints."""

from typing import NamedTuple, Self

from demoprep.data.declared import Declarations


class Robots(NamedTuple):
    """Each part is empty if nothing is declared.

    Attributes:
        types: The kinds of robot.
        components: By a field's key, the names of its components, if no two sources disagree.
    """

    types: list[str]
    components: dict[str, list[str]]

    @classmethod
    def of(cls, declared: Declarations) -> Self:
        robots = [one.robot for one in declared if one.robot]
        types = {robot.robot_type for robot in robots if robot.robot_type}
        namings: dict[str, set[tuple[str, ...]]] = {}
        for robot in robots:
            for key, field in robot.fields.items():
                if field.names:
                    namings.setdefault(key, set()).add(field.names)
        components = {key: list(names.pop()) for key, names in namings.items() if len(names) == 1}
        return cls(sorted(types), components)
