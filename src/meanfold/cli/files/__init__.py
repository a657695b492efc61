"""Reading and writing the formats of tables.

`reading.read_file` makes an `InputFile` of any format, with the reader in `delimited`, `workbook`,
`json_records` or `columnar`. `writing.write_file` writes any format.
"""
