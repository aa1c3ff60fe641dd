"""The built-in `join`."""
