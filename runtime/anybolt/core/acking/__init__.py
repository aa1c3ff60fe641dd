"""Tuple trees: who still has to ack, and what follows when a tree ends."""
