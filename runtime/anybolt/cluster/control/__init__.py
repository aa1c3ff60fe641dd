"""How other processes find a running topology, and what they can ask of it."""
