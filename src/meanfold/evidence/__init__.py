"""Evidence: what is known of the labels of a set of rows.

`sums` defines `Evidence`, from which every statistic is made. `sorted_labels` reads quantiles, and
`extremes` finds `min` and `max`, which are no sums. `running` adds up stretches of a history
without losing digits.
"""
