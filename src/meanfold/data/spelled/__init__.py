"""Numbers, durations and dates as people write them, for the keys and the command alike.

`shapes` is how a column is read at the speed of arrays, and `cells` holds plain tests of text.
`numbers`, `durations`, `dates` and `codes` each know their spellings. `kinds` finds the columns
that are plain numbers throughout, and `meanfold.keys.guess` judges all others. `retyped` restores
text that a reader of files has typed. Nothing here needs an engine.
"""
