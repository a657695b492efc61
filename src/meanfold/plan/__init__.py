"""From parameters and columns to outputs: all that is settled before evidence is gathered."""
