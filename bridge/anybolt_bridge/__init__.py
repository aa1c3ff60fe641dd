"""Talking to one component: wire formats, the protocol's state machine, transports, processes.

`errors`, `values`, `tagged`, `framing`, `functions` and `memory` need only msgpack, since the
Python client imports them.
"""
