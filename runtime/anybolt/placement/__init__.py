"""Which tasks an executor hosts, and which worker runs it. No I/O."""
