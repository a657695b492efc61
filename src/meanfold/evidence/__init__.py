"""Evidence: what is known of the labels of a set of rows.

`sums` defines `Evidence`, from which every statistic is made. `sorted_labels` reads the summaries
that are no sums, such as quantiles. `running` adds up stretches of a history without losing digits.
"""
