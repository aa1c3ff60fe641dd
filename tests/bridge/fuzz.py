"""Coverage-guided fuzzing of one dialect's parser, with the engine behind it.

pip install atheris
PYTHONPATH=tests python -m bridge.fuzz json -max_total_time=600
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["anybolt_bridge", "anybolt.core"]):
    from anybolt_bridge.errors import ProtocolError
    from anybolt_bridge.messages import Ack, Emit, State
    from bridge.conversing import greeted, hear
    from bridge.hosting import host
    from bridge.test_vectors import client_messages

dialect = sys.argv.pop(1)


def one_input(data):
    if len(data) > 2:
        cut = 2 + data[1] * len(data) // 256
        with contextlib.suppress(ProtocolError):
            role, chunks = "spout" if data[0] % 2 else "bolt", [data[2:cut], data[cut:]]
            events = hear(greeted(dialect, role), *chunks)
            if any(isinstance(event, Emit | State | Ack) for event in events):
                host(dialect, role, chunks)


with tempfile.TemporaryDirectory() as corpus:
    for number, role in enumerate(["bolt", "spout"]):
        for at, seed in enumerate(client_messages(dialect, role)):
            Path(corpus, f"{role}{at}").write_bytes(bytes([number, 128]) + seed)
    atheris.Setup([*sys.argv, corpus], one_input)
    atheris.Fuzz()
