"""Engines: where the rows are grouped and joined."""
