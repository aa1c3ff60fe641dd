"""Built-in spouts and bolts. Each is an ordinary subprocess on the Python client."""
