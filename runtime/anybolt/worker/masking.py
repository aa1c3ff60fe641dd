"""Where a worker hides secrets. It alters texts and views, and never a tuple."""

import json
from typing import Any

from msgspec.structs import replace

from anybolt.core.effects import Level
from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.observe.samples import CUT
from anybolt.core.records import DeadLetters
from anybolt.topology.mask import Mask
from anybolt.worker.log import Log
from anybolt_bridge.messages import Error, Event, Fail, Metrics

_DEEPEST_METRIC = 64  # a component must not be able to exhaust the worker's stack
_TEXTS_IN_ANSWERS = ("text", "reason", "failure", "refused", "retry_of")


class MaskedLog(Log):
    def __init__(self, log: Log, mask: Mask) -> None:
        super().__init__()
        self._log, self._mask = log, mask

    def write(self, level: Level, text: str, **tags: object) -> None:
        self._log.write(level, self._mask(text), **tags)

    def write_seldom(self, topic: str, now: float, level: Level, text: str, **tags: object) -> None:
        self._log.write_seldom(topic, now, level, self._mask(text), **tags)


class MaskedEngine(Engine):
    """Masks what components say as it comes in, since it goes on to spouts, callers and `top`."""

    def __init__(self, mask: Mask, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._mask = mask

    def received(self, executor: Executor, event: Event, now: float) -> None:
        if type(event) is Fail and event.reason:
            event = replace(event, reason=self._mask(event.reason))
        elif type(event) is Error:
            event = replace(event, msg=self._mask(event.msg))
        elif type(event) is Metrics:
            params = masked_metric(event.params, self._mask)
            event = replace(event, name=self._mask(event.name), params=params)
        super().received(executor, event, now)

    def lost(self, executor: Executor, reason: str, now: float) -> None:
        super().lost(executor, self._mask(reason), now)


def masked_letters(letters: DeadLetters, mask: Mask) -> DeadLetters:
    if isinstance(letters.reason, str):
        return replace(letters, reason=mask(letters.reason))
    return replace(letters, reason=list(map(mask, letters.reason)))


def masked_answer(answer: Any, mask: Mask) -> Any:
    """The answer to a viewer, as plain data. The names and numbers that hold it together stay."""
    if isinstance(answer, list | tuple):
        return [masked_answer(item, mask) for item in answer]
    if not isinstance(answer, dict):
        return answer
    masked = {}
    for key, item in answer.items():
        if key == "values":
            masked[key] = [_masked_json(text, mask) for text in item]
        else:
            masked[key] = (
                mask.within(item) if key in _TEXTS_IN_ANSWERS else masked_answer(item, mask)
            )
    return masked


def _masked_json(text: str, mask: Mask) -> str:
    if mask(text) == text:
        return text
    return json.dumps(mask.within(json.loads(text)), ensure_ascii=False)


def masked_metric(value: Any, mask: Mask, depth: int = 0) -> Any:
    """A count stays a number, even if it happens to equal a secret."""
    if isinstance(value, dict | list) and depth >= _DEEPEST_METRIC:
        return CUT
    if isinstance(value, dict):
        return {
            mask(key) if isinstance(key, str) else key: masked_metric(item, mask, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [masked_metric(item, mask, depth + 1) for item in value]
    return mask(value) if isinstance(value, str) else value
