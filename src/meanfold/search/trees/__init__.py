"""Keys that a fitted tree model suggests."""
