"""Finds the Node, Go and shell clients: in the installed package, or in a checkout."""

from pathlib import Path


def client_directory(language: str) -> Path:
    package = Path(__file__).resolve().parent
    root = package / "_bundled" if (package / "_bundled").is_dir() else package.parents[1]
    return root / "clients" / language
