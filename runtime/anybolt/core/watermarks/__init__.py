"""Event time: how far each window or join may close, whatever is still on its way."""
