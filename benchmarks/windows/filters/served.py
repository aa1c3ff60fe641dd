"""The filter above the window. Its folder is no package, so its process imports nothing else."""


def served(page: str, ts: int, size: int, status: int) -> tuple[str, int, int] | None:
    return (page, ts, size) if status == 200 else None
