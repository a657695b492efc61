"""How far a level's own evidence is trusted, and the estimate of that."""
