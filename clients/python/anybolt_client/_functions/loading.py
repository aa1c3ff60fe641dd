"""Finding a function by the name that the topology gives it."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from anybolt_bridge.functions import LOADING_VARIABLE, nearest
from anybolt_client.errors import abort_run


def load_module(source: str) -> ModuleType:
    """`source` is a file, or a module's name as for `import`."""
    os.environ[LOADING_VARIABLE] = source
    try:
        if os.path.isfile(source) or source.endswith(".py"):
            return _load_file(Path(source).absolute())
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(source)
    finally:
        del os.environ[LOADING_VARIABLE]


def _load_file(file: Path) -> ModuleType:
    """Its neighbours can be imported, as for a script, and so can those in its package."""
    root, names = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    sys.path[:0] = dict.fromkeys([str(file.parent), str(root)])
    is_taken = names[0] in sys.modules or names[0] in sys.stdlib_module_names  # as by queue.py
    if names[1:] and not is_taken:
        return importlib.import_module(".".join(names))
    name = f"__{file.stem}__" if is_taken else file.stem
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def function_in(module: ModuleType, name: str) -> Callable[..., Any]:
    file = os.path.basename(module.__file__ or module.__name__)
    if not callable(function := getattr(module, name, None)):
        near = nearest(name, [it for it, value in vars(module).items() if callable(value)])
        abort_run(
            f"{file} has no function `{name}`." + (f" Did you mean `{near}`?" if near else "")
        )
    if inspect.isclass(function) and hasattr(function, "_runner_for"):
        abort_run(
            f"`{name}` is a class. End {file} with `{name}().run()`, and name the file alone."
        )
    found: Callable[..., Any] = function
    return found


def is_async(function: Callable[..., Any]) -> bool:
    """A decorator may hide it, or an object's `__call__`."""
    forms = (function, inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(it) or inspect.isasyncgenfunction(it) for it in forms)
