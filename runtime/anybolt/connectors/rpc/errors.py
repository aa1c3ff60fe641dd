"""Why a call has no answer. A class's name without `Error` is the `error` of an HTTP reply."""


class CallError(Exception):
    """The message names the cause."""

    status = 500

    @classmethod
    def kind(cls) -> str:
        return cls.__name__.removesuffix("Error")


class CallFailedError(CallError):
    """A bolt failed a tuple of the call, or crashed."""

    status = 400


class CallTimeoutError(CallError, TimeoutError):
    status = 504


class UnknownFunctionError(CallError):
    status = 404


class OverloadedError(CallError):
    """Too many calls are open. This one was not started."""

    status = 429


class NoAnswerError(CallError):
    """The call's tree was acked, but not with exactly one answer."""


class UnavailableError(CallError):
    """The topology is not running, is deactivated, or went away during the call."""

    status = 503


class BadCallError(CallError):
    """The request is malformed, and was not started."""

    status = 400


class TooLargeError(BadCallError):
    status = 413

    @classmethod
    def over(cls, limit: int) -> "TooLargeError":
        return cls(f"the arguments are over {limit:,} bytes (max_request_bytes)")


class ForbiddenError(CallError):
    """The request came from a web page, or named another host."""

    status = 403


class UnauthorizedError(ForbiddenError):
    """The token is missing or wrong."""

    status = 401


def by_kind(kind: str) -> type[CallError]:
    """The class for the `error` of an HTTP reply."""
    found: type[CallError] = globals().get(f"{kind}Error", CallError)
    return found
