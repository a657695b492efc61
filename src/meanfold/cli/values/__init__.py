"""Making numbers, dates, lists, levels and labels of the cells of a file.

`spelling`, `kinds` and `dates` are functions of Arrow arrays, and know nothing of files. `columns`,
`levels` and `target` apply them to a whole column, and refuse a cell by its line in the file.
"""
