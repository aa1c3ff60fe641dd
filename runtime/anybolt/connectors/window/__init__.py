"""The built-in `window`."""
