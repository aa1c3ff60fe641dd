"""Taps and traces: what a worker gathers for viewers, at a bounded cost."""
