"""An executor whose process the worker starts, watches and restarts."""

import errno
import math
import os
import signal
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.process import Phase
from anybolt.core.executors.restarts import GiveUpError, Life, Restarts
from anybolt.topology.programs import NO_SHEBANG, command_problem
from anybolt.topology.storm_jars import missing_library
from anybolt.worker.context import WorkerContext
from anybolt.worker.faults import Fault, at_exit, in_silence
from anybolt.worker.go_builds import BuildError
from anybolt.worker.launch import launch_for, start_process
from anybolt.worker.slot import ExecutorSlot
from anybolt_bridge.child import Child, describe_status
from anybolt_bridge.guardian import GRACE_SECS, ask_to_end
from anybolt_bridge.messages import Deactivate
from anybolt_bridge.stdio import StdioChannel

if TYPE_CHECKING:
    from anybolt.worker.endpoints import Endpoint, Endpoints

_ENDS_THE_RUN = os.EX_CONFIG
_READER_WENT_AWAY = 128 + signal.SIGPIPE
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)  # the second is how a shell or a JVM says so
_KILLED = (-signal.SIGKILL, *_TERMINATED)
_CHECK_SECS = 0.25  # a grandchild may hold the pipes open, so their end is no sure sign of an exit
_REAP_SECS = 0.003
_HINT_SECS = 3.0
_MOST_RUNS = 5  # of a script spout that keeps being killed, since each repeats its lines
_MSGPACK_HINT = (
    "It had read the handshake, which is JSON. If it speaks msgpack, set `dialect: msgpack`."
)


class Spawned(ExecutorSlot):
    def __init__(self, executor: Executor, context: WorkerContext, endpoints: "Endpoints") -> None:
        super().__init__(executor, context)
        self._endpoints = endpoints
        self._endpoint: Endpoint | None = None
        self._launch = launch_for(context.topology, executor.component, context.scratch)
        self._restarts = Restarts(executor.is_spout, executor.settings.max_outage_secs)
        self._child: Child | None = None
        self._kill_at: float | None = None  # set while the process is on its way out
        self._fault: Fault | None = None
        self._exit_guess: Fault | None = None
        self._doubt: tuple[str, float] | None = None  # what it seems to have done, and since when
        self._hinted_at: float | None = None
        self._call: str | None = None
        self._hint = ""
        self._stdio: StdioChannel | None = None
        self._read_handshake = False
        self._was_up = False
        self._work_done = self._reruns = 0

    def tend(self, now: float) -> None:
        if self._child is None:
            self._spawn(now)
            return
        exited = self._child.status() is not None
        if self._kill_at is None and exited:
            if self.conversation:
                self.conversation.read_remains()
            self.lose(None)
        if self._kill_at is None:
            self.wake_at = now + _CHECK_SECS
            self._check_start(now)
            self._check_answers(now)
        elif exited or now >= self._kill_at:
            self._reap(exited, now)
        else:
            self.wake_at = now + _REAP_SECS

    def lose(self, fault: Fault | None) -> None:
        if self._kill_at is not None or self._child is None:
            return
        process = self.executor.process
        self._exit_guess = self._doubt = self._hinted_at = None
        if fault is None and self._greeted:
            self._exit_guess = at_exit(process, self._has_read_all(), self._last_was_emit)
        elif fault is None and not process.dialect:  # so far, none of its processes has answered
            self._hint = self._start_hint()
            self._read_handshake = self._was_read_from()
        self._fault, self._kill_at = fault, self._context.poller.now + GRACE_SECS
        self._call = process.current_call() if process.owed else None
        self._was_up = process.phase is Phase.RUNNING and not (fault and process.is_setting_up)
        self.wake_at = 0.0
        process.hang_up()
        if fault:
            self._ask_to_end(self._child)
        self._hang_up()

    def explain_hang(self, why: str) -> Fault:
        guess = self._guess_at_silence()
        return replace(guess, what=f"{guess.what}: {why}") if guess else super().explain_hang(why)

    def has_left(self) -> bool:
        return self._child is None or self._child.status() is not None

    def terminate(self) -> None:
        if not self._child:
            return
        status = self._child.status() or 0
        was_terminated = status in _TERMINATED and not self._fault
        if was_terminated and not self._has_finished(status) and self._note_termination():
            self._context.tell(self.executor, "error", f"{describe_status(status)} as it ended")
        self._ask_to_end(self._child)

    def close(self) -> None:
        super().close()
        if self._child:
            self._destroy(self._child)

    @property
    def _has_own_client(self) -> bool:
        """Then a silence or a crash is the doing of user code."""
        component = self.executor.component
        return bool(component.use or (self.executor.process.extended and not component.command))

    @property
    def _last_was_emit(self) -> bool:
        return self.conversation is not None and self.conversation.session.last_was_emit

    def _has_read_all(self) -> bool:
        if self.executor.outbox or not self.conversation:
            return False
        return self._stdio.was_all_read() if self._stdio else True

    def _guess_at_silence(self) -> Fault | None:
        process = self.executor.process
        if self._has_own_client or not process.owed or process.paused:
            return None
        is_quiet = self._context.poller.now - process.heard_at > _CHECK_SECS
        guess = self._unfinished() if is_quiet else None
        return guess or (in_silence(process, self._last_was_emit) if self._has_read_all() else None)

    def _check_answers(self, now: float) -> None:
        """Hint at a likely breach well before the time-out, and take that back if it is none."""
        context, executor, process = self._context, self.executor, self.executor.process
        has_answered = self._hinted_at is not None and process.answered_at > self._hinted_at
        # Syncs are only counted, so the one for `deactivate` may pass for the one that is missing.
        if has_answered and not process.owes(Deactivate):
            self._hinted_at = None
            context.tell(executor, "info", "has answered after all, so it was only slow")
        guess = self._guess_at_silence() if now - process.answered_at > _CHECK_SECS else None
        if not (guess and guess.is_clear):
            self._doubt = None
        elif not self._doubt or self._doubt[0] != guess.what:
            self._doubt = guess.what, now
        elif now - self._doubt[1] >= _HINT_SECS:
            slow = f"If it is only slow, all is well: it has {process.patience[0]:g} s"
            text = f"{guess.what} for {_HINT_SECS:g} s. {slow}.\n{guess.hint}"
            if context.tell_once(executor, "warning", text, guess.advice):
                self._hinted_at = now
                context.refer_to_protocol(executor, guess.rules)

    def _ask_to_end(self, child: Child) -> None:
        # Our clients outlive a TERM while their input is open. A classic one would take the end of
        # its input for an orderly end, and clean up.
        if self.executor.process.extended:
            self.say_goodbye()
        ask_to_end(child.pid)

    def _has_finished(self, status: int) -> bool:
        """A classic client cleans up as it exits. Any other may deny it by its exit status."""
        executor = self.executor
        has_cleaned_up = executor.process.extended and executor.cleaned and not executor.is_cleaning
        return has_cleaned_up and status < 0

    def _note_termination(self) -> bool:
        """TERM from outside has cost it its cleanup. Return whether that may change the results."""
        executor, inputs = self.executor, self.executor.inputs
        if executor.is_spout:  # it would have heard the verdicts on its last tuples, too
            has_memory = executor.source.emitted_rows > 0 and not executor.process.marks_steps
        else:
            has_memory = inputs.has_acked or inputs.had_untracked
        if at_stake := has_memory and not executor.component.stateless:
            self._context.note_lost_memory(executor)
        return at_stake

    def _spawn(self, now: float) -> None:
        context, address = self._context, None
        try:
            if (command := self._command()) is None:
                self.wake_at = now + _REAP_SECS
                return
            if self.executor.component.transport == "zmq":
                self._endpoint = self._endpoints.private(self, self._converse)
                address = self._endpoint.address
            self._child, stdio = context.head_start.take(self.executor.name) or start_process(
                self._launch, command, context.guardian, address
            )
        except (OSError, ValueError, BuildError) as error:
            self.wake_at = math.inf
            context.abort(f"{self.executor.title} cannot be started: {self._explain(error)}")
            return
        self.pid, self.wake_at, self._hint = self._child.pid, now + _CHECK_SECS, ""
        context.poller.on_readable(self._child.log_fd, self._read_log)
        self._stdio = stdio
        self._expect(now)
        if stdio:
            self._converse(stdio)

    def _command(self) -> tuple[str, ...] | None:
        """None while its program is being built."""
        if not self._launch.go_package:
            return self._launch.command
        binary = self._context.go_builds.binary_for(self._launch)
        return (str(binary), *self._launch.command) if binary else None

    def _explain(self, error: Exception) -> str:
        launch = self._launch
        if isinstance(error, OSError) and error.errno == errno.ENOEXEC:
            return f"{error}. {NO_SHEBANG}"
        search_path = launch.env.get("PATH", os.defpath)
        is_missing = isinstance(error, FileNotFoundError) and not launch.go_package
        problem = is_missing and command_problem(launch.command, Path(launch.cwd), search_path)
        return problem or str(error)

    def _was_read_from(self) -> bool:
        if self._stdio:
            return self._stdio.was_read_from()
        return self.conversation is not None

    def _read_log(self, last: bool = False) -> bool:
        assert self._child
        lines = self._child.read_log(last)
        if lines is None:
            self._context.poller.forget(self._child.log_fd)
            self.wake_at = min(self.wake_at, self._context.poller.now + _REAP_SECS)
        for line in filter(None, lines or ()):
            self._context.tell(self.executor, "info", line)
        return bool(lines)

    def _destroy(self, child: Child) -> int:
        self._read_log()
        self._read_log(last=True)
        self._context.poller.forget(child.log_fd)
        if self._endpoint:
            self._endpoints.close(self._endpoint)
        self._child = self._endpoint = self._kill_at = self.pid = None
        ask_to_end(child.pid)
        (self._context.scratch / "pids" / str(child.pid)).unlink(missing_ok=True)
        return child.destroy()

    def _reap(self, exited: bool, now: float) -> None:
        context, executor, child = self._context, self.executor, self._child
        assert child
        status = self._destroy(child)
        tail = [line for line in child.tail if line]
        has_crashed = not self._fault and status not in (*_KILLED, _ENDS_THE_RUN)
        blame = self._exit_guess if has_crashed else self._fault
        what = describe_status(status) if exited else "closed its output"
        if blame:
            what = blame.headline if self._fault else f"{what} {blame.what}"
        elif not self._greeted or self._call:
            what += f" in {self._call}" if self._greeted else " before it answered the handshake"
        report = "\n".join([". Its stderr ends with:", *tail]) if tail else ""
        # A process that fails by itself before its handshake has usually said why.
        if blame and blame.hint:
            report += f"\n{blame.hint}"
        elif self._hint and (not (tail and status) or executor.component.dialect):
            report += f"\n{self._hint}"
        elif self._hint and self._read_handshake and not executor.component.use:
            report += f"\n{_MSGPACK_HINT}"
        is_stateless = executor.component.stateless
        was_killed = status in _KILLED and not self._fault
        was_terminated = was_killed and status in _TERMINATED
        if was_terminated and not self._has_finished(status):
            self._note_termination()
        self.wake_at, run_goes_on = math.inf, False
        if status == _READER_WENT_AWAY and self._launch.uses_stdio:
            context.abort(None)
        elif not self._greeted and (
            fix := missing_library(tail, self._launch.command, self._launch.cwd)
        ):
            context.abort(f"{executor.title} cannot start without Storm's library. {fix}")
        elif status == _ENDS_THE_RUN:
            why = tail or [f"it exited with status {status}, which asks for that"]
            context.abort("\n".join([f"{executor.title} ended the run:", *why]))
        elif executor.is_cleaning and not (was_terminated or (was_killed and is_stateless)):
            context.abort(f"{executor.title} {what}{report}")
        elif (executor.cleaned and not executor.cleans_up_again) or executor.source.is_finished:
            context.tell(executor, "debug" if status == 0 else "warning", what + report)
            run_goes_on = True
        elif self._launch.irreplaceable and self._was_up:
            context.abort(f"{executor.title} {what}, and {self._launch.irreplaceable}{report}")
        else:
            try:
                self.wake_at = now + self._restarts.delay(self._life(was_killed, now), now)
                if self._launch.starts_over and not executor.has_state:
                    self._note_rerun(was_killed)
            except GiveUpError as verdict:
                context.abort(f"{executor.title} {verdict}: it {what}{report}")
            else:
                executor.stats.add_restart()
                text = f"{what}; restarting it{report}"
                context.tell(executor, "error", text, "crash", kind="crash", status=status)
                run_goes_on = True
        is_suspect = self._greeted and not self._has_own_client and not executor.cleaned
        if (blame and blame.rules) or (is_suspect and (has_crashed or (blame and blame.is_hang))):
            context.refer_to_protocol(executor, blame.rules if blame else ())
        self._vacate(f"{what}: {tail[-1]}" if tail and not self._fault else what, run_goes_on)

    def _note_rerun(self, was_killed: bool) -> None:
        """`was_killed` is about the wrapper, and so is no fault of the script's."""
        self._reruns += not was_killed
        if self._reruns >= _MOST_RUNS:
            raise GiveUpError(f"has run {_MOST_RUNS} times and never finished")
        # With `state:`, the engine says so itself, and how many lines.
        if self.executor.may_repeat and self._context.topology.state is None:
            self._context.note_lost_memory(self.executor)

    def _life(self, was_killed: bool, now: float) -> Life:
        executor, before = self.executor, self._work_done
        self._work_done = executor.stats.emitted if executor.is_spout else executor.stats.acked
        return Life(
            now - self._came_at,
            self._was_up,
            self._work_done - before,
            bool(executor.held.count) or executor.process.condemned,
            was_killed,
            executor.process.saved_state,
        )
