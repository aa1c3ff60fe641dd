"""Topologies: the model, and the ways to write one."""
