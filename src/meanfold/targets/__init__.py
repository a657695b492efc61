"""What the target is, and its labels as numbers."""
