"""The three dialects as a strict host speaks them. No I/O."""
