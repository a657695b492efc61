"""The schemes on an engine."""
