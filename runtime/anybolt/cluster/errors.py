"""Why a request to a running topology came to nothing."""


class ControlError(Exception):
    """The message names the cause."""


class NotRunningError(ControlError):
    """There is no such topology, or it has ended."""


class SuspendedError(ControlError):
    """Its supervisor is stopped, as by Ctrl-Z."""


class RefusedError(ControlError):
    """The request is a wrong one, and nothing was changed."""
