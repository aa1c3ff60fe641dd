"""Placing and controlling workers."""
