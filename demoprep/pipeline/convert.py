"""`demoprep.convert`, the way to a conversion from Python. The command is in `cli.convert`."""

import os
from concurrent.futures import Executor
from dataclasses import replace

from demoprep.base import checks
from demoprep.base.paths import output_path
from demoprep.errors import UsageError
from demoprep.pipeline.run import run, started
from demoprep.pipeline.settings import Options, RecipeLike, settings_of
from demoprep.pipeline.workers.script import ADD_GUARD, is_importing_script
from demoprep.reader.dataset import Dataset, open
from demoprep.shaping.macro_reward import MacroReward
from demoprep.sources.find import Sources
from demoprep.store.manifest import is_ours


def convert(
    sources: Sources,
    out: str | os.PathLike[str],
    recipe: RecipeLike = None,
    *,
    macro_reward: MacroReward | None = None,
    shard_size: int | str | None = None,
    compression: str | None = None,
    quality: int | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    strict: bool = False,
    accept_unchecked: bool = False,
    overwrite: bool = False,
    append: bool = False,
    keep_ids: bool = False,
    refit: bool = False,
    resplit: bool = False,
    progress: bool = False,
) -> Dataset:
    """Convert recordings into a dataset, and open it.

    The same call again keeps the shards that are whole and writes the rest, which is both resume
    and repair. Skipped trajectories are logged, and listed in `Dataset.skipped`.

    Args:
        sources: One or several folders, archives, converted datasets or `Trajectory` objects.
            None is the folder that MINERL_DATA_ROOT names. Any iterable will do: each item is
            dealt with before the next is asked for, and waits on disk inside `out`.
        out: The dataset's folder.
        recipe: A `Recipe`, a TOML file or a preset's name. For a source that is a dataset, the
            settings that it does not give come from that dataset's recipe.
        macro_reward: f(R, L), the reward of a macro of L steps whose shaped rewards sum to R.
        shard_size: Bytes, or text such as "256MB". By default it is 1/64 of the whole, up to
            512 MB in all and 16 MB without the frames.
        compression: "none", "gzip" or "h264", which is lossy. By default source datasets keep
            theirs, and anything else is not compressed.
        quality: For "h264", x264's CRF from 0 (best) to 51. By default that of the source datasets,
            or else 23.
        jobs: How many shards to write at once. With 1, no process or thread is started.
        executor: Run the work there instead. Its workers must see the same files.
        strict: Fail if a recording is skipped, shortened or accepted unchecked.
        accept_unchecked: Take a recording even if pairing its frames and actions is a guess.
        overwrite: Replace the dataset in `out`, once the new one is whole. Only files that
            demoprep wrote are removed.
        append: Add the recordings that the dataset in `out` lacks, under its fitted recipe. If
            there is no dataset yet, convert as usual.
        keep_ids: Refuse even a change of settings that would give an id another meaning. With no
            other fit to start from, keep the ids of the dataset in `out`.
        refit: Fit the action ids and the enum codes anew, whatever fit the conversion starts from.
        resplit: Draw the sides of `Dataset.split` anew, whatever sides the episodes had.
        progress: Show a bar on standard error.
    """
    if executor is not None and (jobs != 1 or not hasattr(executor, "submit")):
        raise UsageError("give either jobs, or a concurrent.futures.Executor as executor")
    jobs = checks.integer("jobs", jobs)
    options = Options.checked(
        settings=settings_of(recipe),
        macro_reward=macro_reward,
        shard_size=shard_size,
        compression=compression,
        quality=quality,
        strict=strict,
        accept_unchecked=accept_unchecked,
        overwrite=overwrite,
        append=append,
        keep_ids=keep_ids,
        refit=refit,
        resplit=resplit,
        progress=progress,
    )
    if is_importing_script():
        return _convert_again(sources, out, options, executor)
    with started(sources, out, options, jobs=jobs, executor=executor) as context:
        run(context)
    return open(context.folder.path)


def _convert_again(
    sources: Sources, out: str | os.PathLike[str], options: Options, executor: Executor | None
) -> Dataset:
    """Serve a process that a script without a guard has started, such as a loader's worker.

    It can start no workers yet, and must not change the dataset that the script is reading.
    """
    refusal = UsageError(f"a new process imported the script, and began to convert; {ADD_GUARD}")
    if executor:
        raise refusal
    options = replace(options, dry_run=is_ours(output_path(out)))
    with started(sources, out, options, jobs=1, executor=None) as context:
        outcome = run(context)
    if options.dry_run and not outcome.is_unchanged:
        raise refusal
    return open(context.folder.path)
