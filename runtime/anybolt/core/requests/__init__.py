"""Requests to coordinated bolts, which are told when each is complete or has failed."""
