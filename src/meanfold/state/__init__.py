"""The fitted state, its look-ups, and tables of it."""
