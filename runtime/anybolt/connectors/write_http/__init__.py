"""The built-in bolt `write_http`."""
