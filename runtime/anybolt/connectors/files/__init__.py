"""The built-ins `read_file` and `write_file`."""
