"""The built-ins `read_kafka` and `write_kafka`."""
