"""How a case ends when it does not pass."""


class Violation(Exception):
    """The client broke a rule."""

    def __init__(self, rule: str, expected: str, came: str, cause: str | None = None) -> None:
        super().__init__(f"{rule}: expected {expected}; came {came}")
        self.rule = rule
        self.expected = expected
        self.came = came
        self.cause = cause


class Gone(Violation):
    """The client exited, or closed its output, before it answered."""


class Silent(Violation):
    """The client did not answer within the time-out."""


class CannotRun(Exception):
    """The case could not be judged. That is never a pass."""


class Declined(Exception):
    """An existing component does not use the extension that the case is about."""


class UsageError(Exception):
    """The kit was given a bad manifest, selection or file."""
