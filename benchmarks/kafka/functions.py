"""The job as a plain function."""


def upper(key: str, value: str) -> tuple[str, str]:
    return key, value.upper()
