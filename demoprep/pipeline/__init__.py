"""Converting recordings into a dataset.

    request   What the user asks for, checked.
    folder    What is on disk.
    plan      What is wanted, less what is on disk. Nothing is written.
    apply     Write the plan's shards into a work folder, and replace the manifest.

A first conversion, a resume, a repair, an append, a merge and an overwrite differ only in their
plans. A dry run makes the same plan, and a forecast in place of `apply`. Begin with `run`.
"""
