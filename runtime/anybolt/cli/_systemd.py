"""Tells systemd that a service of `Type=notify` has started, as sd_notify(3) describes."""

import os
import socket
from contextlib import suppress

# Taken at once, so that no component inherits it: systemd would log their messages as refused.
_ADDRESS = os.environ.pop("NOTIFY_SOCKET", "")


def is_waiting() -> bool:
    return bool(_ADDRESS)


def tell_ready() -> None:
    address = "\0" + _ADDRESS[1:] if _ADDRESS.startswith("@") else _ADDRESS
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        connection.sendto(b"READY=1", address)
