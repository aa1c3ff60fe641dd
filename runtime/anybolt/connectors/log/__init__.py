"""The built-in `log`."""
