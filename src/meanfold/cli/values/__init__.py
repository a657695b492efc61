"""Making numbers, dates, lists and levels of the cells of a file.

These are functions of Arrow arrays, and know nothing of files. `meanfold.cli.jobs` applies them to
whole columns.
"""
