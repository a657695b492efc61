"""Numbers, durations and dates as people write them, for the keys and the command alike.

`shapes` is how a column is read at the speed of arrays, and `cells` holds plain tests of text.
`numbers`, `durations` and `dates` each know their spellings, and `kinds` counts them in a column.
Nothing here needs an engine.
"""
