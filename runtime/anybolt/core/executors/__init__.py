"""An executor and its parts. Only code in this folder changes their fields."""
