"""Serving a function."""

from typing import NoReturn

from anybolt_client._functions.in_turn import InTurnRunner
from anybolt_client._functions.loading import function_in, is_async, load_module
from anybolt_client._functions.runner import FunctionRunner, Program
from anybolt_client._functions.settings import settings_in
from anybolt_client._session import Session
from anybolt_client.bolt import Bolt


def serve(reference: str) -> NoReturn:
    source, _, name = reference.rpartition(":")
    module = load_module(source)  # before the handshake, since it may register types
    function = function_in(module, name)

    class Function(Bolt):
        def _runner_for(self, session: Session) -> FunctionRunner:
            settings = settings_in(session.conf)
            setup = function_in(module, settings.setup) if settings.setup else None
            program = Program(name, function, setup, settings)
            is_plain = not (is_async(function) or (setup and is_async(setup)))
            if is_plain and settings.concurrency in (None, 1) and not settings.timeout:
                return InTurnRunner(self, session, program)
            from anybolt_client._functions.at_once import AtOnceRunner  # asyncio is slow to import

            return AtOnceRunner(self, session, program)

    Function().run()
