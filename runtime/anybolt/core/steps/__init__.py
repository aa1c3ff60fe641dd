"""From what a process says to what takes effect."""
