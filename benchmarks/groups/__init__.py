"""The groups of rows that the benchmark prints.

A group is a module of this package with a function `run(bench)`, which measures and calls
`bench.show` once for each row. To add a group, write its module and put its name in `GROUPS`.
"""

GROUPS = [
    "convert",
    "memory",
    "growth",
    "pieces",
    "vpt",
    "dry_run",
    "append",
    "read",
    "checksums",
    "profile",
    "others",
    "cold",
    "clips",
    "windows",
    "blocks",
    "events",
    "video",
    "robots",
    "prefetch",
    "replay",
    "agent",
    "scale",
    "report",
    "alignment",
]
"""A full run takes the groups in this order. They are also the names that `--only` takes."""
