"""What `demoprep inspect` shows of a dataset, or of a source before it is converted.

    path -> contents -> summary -> JSON, text
                           |
    an episode -> excerpt -> player -> programme -> page

`contents` is a manifest: the dataset's own, or the one that the source would get. `summary` turns
it into the plain values that `--json` prints, and the text and the page are made from those. Only
the page reads episodes, and what a source's videos then show goes back into `contents`. All that is
known here of the game is in `minecraft`.
"""
