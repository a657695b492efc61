"""What the target is, and its labels as numbers.

`target` describes a settled target. `column` settles one from its values, guessing its kind where
the user has not said it, and turns it into numbers. In memory, `labels` sums those.
"""
