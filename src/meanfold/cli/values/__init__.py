"""Spelling and tidying the cells of a file, as functions of Arrow arrays.

Numbers and dates are read by `meanfold.data.spelled`. `meanfold.cli.jobs` applies both to whole
columns.
"""
