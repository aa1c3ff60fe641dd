"""anybolt's own directory, for what has no place beside a topology."""

import os
from pathlib import Path

from anybolt.state.files import make_private


def home() -> Path:
    return Path(os.environ.get("ANYBOLT_HOME") or os.path.expanduser("~/.anybolt")).absolute()


def private_folder(name: str) -> Path:
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    (folder := home() / name).mkdir(exist_ok=True, mode=0o700)
    if folder.stat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user; set ANYBOLT_HOME")
    make_private(folder)
    return folder
