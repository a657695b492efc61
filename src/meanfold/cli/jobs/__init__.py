"""The steps that join input files to an encoder.

`columns` and `levels` type a whole column, and refuse a cell by its line in the file.
`parameters` and `keys` make the encoder's parameters of the options. `training` fits it on a file,
and `new_rows` applies it to one. `assembly` writes the results, and `report` prints about them.
"""
