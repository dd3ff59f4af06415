"""Converting recordings into a dataset.

    wanted    What the sources and the options come to.
    folder    What is on disk.
    plan      What is wanted, less the shards on disk that are just that. Nothing is written.
    apply     Write the plan's shards into a work folder, and replace the manifest.
    workers   Where the reading and the writing run.

A first conversion, a resume, a repair, an append, a merge and an overwrite differ only in their
plans. A dry run makes the same plan, and a forecast in place of `apply`. Begin with `run`.
"""
