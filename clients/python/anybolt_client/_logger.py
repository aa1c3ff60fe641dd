"""`self.logger`. It has its own module because importing `logging` slows a start."""

import logging
from typing import Any


class _ToHost(logging.Handler):
    def __init__(self, component: Any) -> None:
        super().__init__()
        self._component = component

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = self.format(record)
        except Exception:
            self.handleError(record)
        else:
            self._component.log(message, min(4, record.levelno // 10))


class _Logger(logging.Logger):
    def __deepcopy__(self, memo: object) -> "_Logger":
        return self


def logger_for(component: Any) -> logging.Logger:
    debug = getattr(component, "debug", False)
    logger = _Logger(type(component).__name__, logging.DEBUG if debug else logging.INFO)
    logger.addHandler(_ToHost(component))
    return logger
