"""Why a request gets no 200."""


class RefusalError(Exception):
    """The message names the cause, for the sender."""

    def __init__(self, status: int, reason: str, retry_after: int = 1) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after  # seconds, if the status is one to retry
