"""What a run holds: its terminal, signals, scratch database and unfinished outputs."""
