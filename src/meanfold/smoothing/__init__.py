"""Smoothing: how far a level's evidence is trusted against its prior.

`blend` has the formula. The other modules are the estimates of ``smooth="auto"``: `estimates` finds
alpha, also for effects that move in time, and `spread` serves the statistics about spread.
`meanfold.state.shrinkage` decides which of them a key needs.
"""
