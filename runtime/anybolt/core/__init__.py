"""Routing, acking, retries and flow control. No I/O: time and randomness are passed in."""
