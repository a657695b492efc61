"""What the cells of a `Source` mean. Each reading is an SQL expression over its table."""
