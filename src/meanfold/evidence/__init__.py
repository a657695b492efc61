"""Evidence: what is known of the labels of a set of rows."""
