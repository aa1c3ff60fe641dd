"""What `read_file` and `write_file` do, apart from speaking to the host."""
