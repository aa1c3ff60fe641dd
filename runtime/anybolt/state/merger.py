"""The process that merges a worker's logs, so that neither its loop nor its checkpoints wait.

It takes a task on each line of its input, and answers each with a line. It ends with its input.
"""

import gc
import os
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import NoReturn

import msgspec

from anybolt.core.records import TaskKey
from anybolt.state.database import Database
from anybolt.state.errors import DiskFullError, StateError
from anybolt.state.merge import Merge, OvertakenError
from anybolt.state.merges import Outcome


def _merge(directory: Path, durable: bool, task: TaskKey) -> Outcome:
    try:
        with closing(Database(directory, durable, read_only=False, fresh=False)) as db:
            merge = Merge(db, task, time.time())
            began = time.monotonic()
            for _ in merge.steps():
                time.sleep(time.monotonic() - began)  # The lock is free at least half of the time.
                began = time.monotonic()
    except (DiskFullError, OvertakenError):
        return Outcome()
    except StateError as error:
        return Outcome(error=str(error))
    except Exception as error:
        return Outcome(error=f"cannot merge the state in {directory}: {error!r}")
    return Outcome(merge.size)


def _listen(tasks: SimpleQueue[TaskKey]) -> NoReturn:
    try:
        for line in sys.stdin.buffer:
            tasks.put(msgspec.json.decode(line, type=TaskKey))
    finally:
        os._exit(0)  # The worker is gone.


def main() -> NoReturn:
    gc.disable()  # A merge makes many objects and no cycles.
    directory, durable = Path(sys.argv[1]), sys.argv[2] == "durable"
    tasks: SimpleQueue[TaskKey] = SimpleQueue()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    while True:
        os.write(1, msgspec.json.encode(_merge(directory, durable, tasks.get())) + b"\n")
        gc.collect()


if __name__ == "__main__":
    main()
