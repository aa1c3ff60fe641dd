"""Why a run cannot begin."""


class StartError(Exception):
    """Nothing has started. The message names the cause."""
