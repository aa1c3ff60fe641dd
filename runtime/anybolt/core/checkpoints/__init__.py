"""Checkpoints: a consistent picture of a topology's state and of its tuples in flight."""
