"""What outlives a run: stored state, its dumps, and dead letters."""
