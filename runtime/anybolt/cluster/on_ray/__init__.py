"""Topologies on a Ray cluster: a supervisor on the head node, and workers on any."""
