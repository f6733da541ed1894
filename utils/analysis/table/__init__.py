"""`seekqa table`: the scores of many runs, first computed and then shown.

`compute` sorts the runs into columns (`layout`) and scores each (`columns`), which gives a `Table`
of `Cell`s. A `Study` finds which factors vary among those cells, and names their values. It is
shown as a `grid` of `text` or `latex`, or as a `figure`, each with its `caption`.
"""
