"""What the cells of a `Source` mean: keys, numbers, dates or labels."""
