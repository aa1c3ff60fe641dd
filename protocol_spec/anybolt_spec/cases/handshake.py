import os
from contextlib import suppress

from anybolt_spec.cases.registry import bolt_case, both_cases
from anybolt_spec.handshake import SOURCE_TASK, UNNAMED
from anybolt_spec.roles import BoltHost, Role

_ODD_NAMES = ["from", "user-id", "a b", "1st", "_x", "constructor", "名前", 'q"$x', "a/b"]


@both_cases("handshake/reply", "H1", "Answers the handshake first", gate=True)
def reply(host: Role) -> None:
    host.start()


@both_cases("handshake/own-pid", "H1", "Gives its own process id")
def own_pid(host: Role) -> None:
    host.start()
    session = None
    with suppress(OSError, OverflowError):
        session = os.getsid(host.reply.pid)
    started = host.link.process.pid
    host.expect(session == started, f"{started}, or the id of a process it started", host.reply.pid)


@both_cases("handshake/pid-file", "H2", "Creates its pid file")
def pid_file(host: Role) -> None:
    host.start()
    host.work()
    files = {path.name: path.stat().st_size for path in (host.folder / "pids").iterdir()}
    host.expect(
        files.get(str(host.reply.pid)) == 0, f"an empty file {host.reply.pid} in pidDir", files
    )


@bolt_case("handshake/field-names", "H3", "Takes input fields named `from` or `user-id`")
def field_names(host: BoltHost) -> None:
    setting = host.setting
    if host.component:
        # An existing bolt may refuse an input that does not fit it, or that lacks its own fields.
        (streams,) = setting.inputs.values()
        setting.unread_stream = unread = "not-" + "".join(streams)
        streams[unread] = [*dict.fromkeys([*host.component.fields, *_ODD_NAMES])]
    else:
        setting.inputs["another"] = {"default": _ODD_NAMES}
    with host.blaming("H3"):
        host.start()
        host.work()


@both_cases("handshake/own-name", "H3", "Takes any text as its own name or its target's", since=2)
def own_name(host: Role) -> None:
    host.setting.target = "/".join(_ODD_NAMES)
    if host.setting.name == UNNAMED:  # one that was given its name may go by it
        host.setting.name = " ".join(_ODD_NAMES)
    with host.blaming("H3"):
        host.start()
        host.work()


@bolt_case("handshake/other-names", "H3", "Takes any text as a component or stream name", "program")
def other_names(host: BoltHost) -> None:
    host.setting.name = "the 1st-bolt"
    host.setting.inputs |= {name: {name: ["do", "value"]} for name in _ODD_NAMES}
    host.setting.outputs = {name: ["value"] for name in ["default", "other", *_ODD_NAMES]}
    with host.blaming("H3"):
        host.start()
    host.ping()
    plain = host.do("stream", "other").emits
    host.expect([emit.stream for emit in plain] == ["other"], "an emit on 'other'", plain, "M5")
    for name in _ODD_NAMES:
        host.setting.inputs = {name: {name: ["do", "value"]}}
        host.expect_values(host.do("describe").emits, [[name, name, SOURCE_TASK]])
        streams = [emit.stream for emit in host.do("stream", name).emits]
        host.expect(streams == [name], f"an emit on {name!r}", streams)
