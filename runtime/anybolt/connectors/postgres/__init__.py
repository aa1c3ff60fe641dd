"""The built-in `write_postgres`."""
