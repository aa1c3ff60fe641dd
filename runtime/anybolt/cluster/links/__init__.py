"""How workers send tuples and acks to one another."""
