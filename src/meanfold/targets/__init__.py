"""What the target is, and its labels as numbers.

`target` describes a settled target, and `guessing` settles its kind where the user has not. Those
two serve every engine. In memory, `column` turns a user's column into numbers, which `labels` sums.
"""
