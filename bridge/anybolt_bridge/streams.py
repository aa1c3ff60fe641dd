"""A stream name that clients need as well as the host. `interleaved.py` explains it."""

INTERLEAVED = "__interleaved"
INTERLEAVED_FIELDS = ("stream", "values")
