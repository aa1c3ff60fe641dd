"""The spout `read_http`, which takes events that are posted to it."""
