"""Distributed RPC: the spout that takes calls, and the bolt that answers them."""
