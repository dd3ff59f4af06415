"""Converting recordings into a dataset. Begin with `run`.

    wanted/     Which recordings become episodes. `survey` reads their small arrays.
    fit/        Their fields and action ids.
    plan/       What is wanted, less the shards on disk that are just that. Nothing is written.
    write/      Write the plan's shards into a work folder, and replace the manifest.
    forecast/   What a dry run does in place of that, and the check for free space.

Every stage is given a `context`, with the user's `settings`, the `output/` folder and the
`workers/`. A first conversion, a resume, a repair, an append, a merge and an overwrite differ only
in their plans.
"""
