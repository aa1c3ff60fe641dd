"""The options of `script:`, and the mistakes that can be made in them."""

import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from os.path import basename
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from anybolt.connectors.script.pipelines import Outline
from anybolt.connectors.script.whole_input.flow import beyond_the_line, file_in_place_of_input
from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings
from anybolt.topology.model import Component
from anybolt.topology.programs import command_problem, shebang_problem
from anybolt.topology.secrets import is_secret

Format = Literal["text", "tsv", "json"]

MODES = {
    "batch": "it treats each line by itself; a fresh process for each batch. Choose this if unsure",
    "filter": "it prints some of its lines unchanged (grep); the tuples' other fields are kept",
    "map": "it prints exactly one line for each line (sed, cut, tr); the lowest latency",
    "each": "it runs once for each tuple, with {field} in its arguments (curl, convert)",
    "stream": "it needs all the lines (sort, uniq, wc, head, awk's END); a crash can lose input",
}
DEFAULT_FIELDS = ("line",)
SHELL = "/bin/sh"

_PLAIN_WORD = re.compile(r"[\w./+-]+")
_LONGEST_ARGUMENT = 128 << 10  # Linux starts no program with a longer one
_ALL = tuple(MODES)
# The modes that an option applies to, if not all. None stands for a spout.
_APPLIES_TO: dict[str, tuple[str | None, ...]] = {
    "send": _ALL,
    "stdin": _ALL,
    "stdout": ("batch", "map", "each", "stream", None),
    "keep": ("map", "each"),
    "marker": ("map",),
    "batch_size": ("batch", "filter", "map"),
    "start_ahead": ("batch", "filter"),
    "per_batch": ("batch", "filter"),
    "allow_dash": ("each",),
    "terminal": ("map", "stream", None),
}
# Programs that take code as an argument, and the flag that comes before it.
_CODE_FLAGS = {
    r"(ba|da|a|k|z|fi|t?c)?sh": r"-\w*c\w*",
    r"python[\d.]*": r"-\w*c",
    r"perl|ruby|node": r"-\w*[eE]|--eval",
}


class ScriptOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    script: str | tuple[str, ...]
    mode: str | None = None
    send: tuple[str, ...] | None = None  # the input fields that the script sees; all by default
    keep: tuple[str, ...] = ()  # the output fields that are copied from the input
    stdin: Format | None = None
    stdout: Format | None = None
    marker: str | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    success_codes: tuple[Annotated[int, Meta(ge=0, le=255)], ...] | None = None
    batch_size: Annotated[int, Meta(ge=1)] = 50_000
    start_ahead: bool = False  # what a script does before it reads would come a batch too early
    per_batch: bool = False  # a result for each batch is meant
    allow_dash: bool = False
    terminal: bool = False
    encoding: str = "utf-8"
    locale: str | None = None


def placeholders(fields: Collection[str]) -> re.Pattern[str]:
    """Matches `{name}` as group `field`, and `{{name}}`, which stands for that text, as `text`."""
    name = "|".join([*map(re.escape, fields), r"[^\W\d]\w*"])
    return re.compile(rf"\{{(?P<text>\{{(?:{name})\}})\}}|(?<!\$)\{{(?P<field>{name})\}}")


def fields_in(arguments: Sequence[str], fields: Collection[str]) -> list[str]:
    found = (match for text in arguments for match in placeholders(fields).finditer(text))
    return [match["field"] for match in found if match["field"]]


def sent_fields(options: ScriptOptions, fields: Sequence[str]) -> tuple[str, ...]:
    """Which of an input's fields go to the script's standard input."""
    if options.send is not None:
        return options.send
    in_arguments = (
        options.mode == "each"
        and not isinstance(options.script, str)
        and fields_in(options.script, fields)
    )
    return () if in_arguments and not options.stdin else tuple(fields)


def find_mistakes(
    options: ScriptOptions,
    is_spout: bool,
    fields: Sequence[str],
    inputs: Mapping[tuple[str, str], Sequence[str]],
) -> Mistakes:
    """All that can be known to be wrong from the options and the fields on each side."""
    if is_spout and options.mode is not None:
        yield "mode", "a spout's script reads no input, so it has no mode: remove `mode`"
        return
    if not is_spout and options.mode not in MODES:
        what = "needs a `mode`" if options.mode is None else f"has no mode {options.mode!r}"
        choices = "".join(f"\n  {mode:<7} {when}" for mode, when in MODES.items())
        yield "mode", f"a script {what}. Choose by what the script does:{choices}"
        return
    yield from _check_values(options)
    printed = [name for name in fields if name not in options.keep]
    if options.stdout == "text" and len(printed) > 1:
        yield "stdout", f"a line of text fills one field, not {len(printed)}: use tsv or json"
    if options.keep and not printed:
        yield "fields", "every field is kept from the input: add one for the script's output"
    for (source, _), available in inputs.items():
        yield from _check_input(options, fields, source, available)


def partial_input_problem(options: ScriptOptions, directory: Path, tasks: int = 1) -> str | None:
    if options.mode not in ("batch", "filter") or options.per_batch:
        return None
    if not (clause := beyond_the_line(options.script, directory)):
        return None
    one_task = ", with one task or a grouping by key" if tasks > 1 else ""
    return (
        f"{clause}, but in `{options.mode}` mode each process gets only an arbitrary part of the "
        f"input. Use `mode: stream`{one_task}. If a result for each part is what you mean, add "
        "`per_batch: true`"
    )


def remembers_lines(options: ScriptOptions) -> bool:
    """Whether a new process could not take the place of its long-lived one."""
    if options.mode == "map":
        return beyond_the_line(options.script, None) is not None
    return options.mode == "stream"


def _check_values(options: ScriptOptions) -> Mistakes:
    words = [options.script] if isinstance(options.script, str) else options.script
    if not words or not words[0].strip():
        yield "script", "the script is empty"
    if any("\0" in word for word in words):
        yield "script", "a command cannot hold a NUL character"
    for name in _given(options):
        modes = _APPLIES_TO.get(name, (options.mode,))
        if options.mode not in modes:
            where = f"in {options.mode} mode" if options.mode else "on a spout"
            uses = ", ".join(mode or "spouts" for mode in modes)
            yield name, f"`{name}` has no meaning {where}; it is for {uses}"
    if options.marker is not None and "\n" in options.marker:
        yield "marker", "the marker is one whole line, so it cannot hold a line break"
    if options.success_codes == ():
        yield "success_codes", "name at least one exit status, such as [0]"
    if options.send == () and options.mode != "each":
        yield "send", "name at least one field for the script to read"
    try:
        if "a\t\n".encode(options.encoding) != b"a\t\n":
            yield "encoding", f"{options.encoding} does not write lines as ASCII does"
    except (LookupError, ValueError):
        yield "encoding", f"there is no text encoding called {options.encoding!r}"


def _check_input(
    options: ScriptOptions, fields: Sequence[str], source: str, available: Sequence[str]
) -> Mistakes:
    has = f"{source} emits {', '.join(available) or 'no fields'}"
    wanted = {"send": options.send or (), "keep": options.keep}
    if options.mode == "filter":
        wanted["fields"] = tuple(fields)
    for key, names in wanted.items():
        for name in names:
            if name not in available:
                yield key, f"the input has no field {name!r}: {has}"
    sent = sent_fields(options, available)
    if options.stdin == "text" and len(sent) > 1:
        yield "stdin", f"a line of text holds one field, but {has}: choose one with `send`"
    if not available and options.mode != "each":
        yield "inputs", f"{has}, so the script has nothing to read"
    if options.mode == "each":
        yield from _check_arguments(options.script, available, has)


def _check_arguments(script: str | Sequence[str], available: Sequence[str], has: str) -> Mistakes:
    safe_way = """pass it as an argument of its own, as in [sh, -c, 'wc "$1"', sh, '{%s}']"""
    if isinstance(script, str):
        for name in fields_in([script], available):
            if name in available:
                yield "script", f"a shell would parse {{{name}}}: {safe_way % name}"
        return
    for position, argument in enumerate(script):
        for name in fields_in([argument], available):
            if name not in available:
                hint = f"For the text itself, write {{{{{name}}}}}"
                yield "script", f"{{{name}}} is not a field: {has}. {hint}"
            elif position == 0 or _is_code(script, position):
                yield "script", f"{{{name}}} would be run as code: {safe_way % name}"


def _is_code(arguments: Sequence[str], position: int) -> bool:
    before = list(arguments[:position])
    flags = []
    while before and before[-1].startswith("-"):
        flags.append(before.pop())
    return any(
        any(re.fullmatch(program, basename(word)) for word in before)
        and any(re.fullmatch(code_flag, flag) for flag in flags)
        for program, code_flag in _CODE_FLAGS.items()
    )


def _given(options: ScriptOptions) -> dict[str, Any]:
    """The options that differ from their defaults, apart from `script`."""
    defaults = structs.asdict(ScriptOptions(script=options.script))
    return {key: value for key, value in structs.asdict(options).items() if value != defaults[key]}


def _streams(options: ScriptOptions, around: Surroundings) -> Streams:
    declared = around.component.streams.get("default")
    if declared is None:
        inputs = around.input_fields.values()
        declared = next(iter(inputs), ()) if options.mode == "filter" else DEFAULT_FIELDS
    return {"default": (*(name for name in options.keep if name not in declared), *declared)}


def _check(options: ScriptOptions, around: Surroundings) -> Mistakes:
    component, inputs = around.component, around.input_fields
    is_spout = component.role == "spout"
    words = [options.script] if isinstance(options.script, str) else options.script
    if any(len(word) >= _LONGEST_ARGUMENT for word in words):  # too long to look into, as well
        yield "script", "a script or an argument must be under 128 KiB: put it in a file"
        return
    yield from find_mistakes(options, is_spout, _streams(options, around)["default"], inputs)
    if problem := partial_input_problem(options, Path(around.directory), component.tasks):
        yield "mode", problem
    yield from _check_words(options, Path(around.directory))
    if set(component.streams) - {"default"}:
        yield "streams", "a script has one output, the default stream: use `fields`"
    if options.mode == "filter" and not component.streams and len(set(inputs.values())) > 1:
        yield "fields", "the inputs have different fields: list those to pass on in `fields`"
    if is_spout and component.tasks > 1:
        yield "parallelism", "each task would run the script and emit the same lines: use one"
    for name, value in component.env.items():
        if name == "LANG" or name.startswith("LC_"):
            yield "env", f"a script's locale is an option: replace {name} with `locale: {value}`"


def _check_words(options: ScriptOptions, directory: Path) -> Mistakes:
    """What is right in a terminal, and wrong here."""
    script, takes_lines = options.script, options.mode in ("batch", "filter", "map")
    if takes_lines and (name := file_in_place_of_input(script, directory)):
        yield "script", f"it reads {name} each time, and never its input. Leave out the file's name"
    if isinstance(script, str) or any(_is_code(script, at) for at in range(len(script))):
        return
    for name in re.findall(r"\$\{(\w+)\}", " ".join(script)):
        if is_secret(name, ()):
            example = f"""[sh, -c, 'curl -u "${name}" "$1"', sh, '{{field}}']"""
            yield (
                "script",
                f"it would get ${{{name}}} as text. Have a shell read it, as in {example}",
            )


def _check_programs(component: Component, directory: str, search_path: str) -> Mistakes:
    script, cwd = component.options.get("script"), Path(directory)
    if isinstance(script, str):
        yield from (("script", problem) for problem in _shell_problems(script, cwd, search_path))
    elif script and (problem := command_problem(script, cwd, search_path)):
        yield "script", problem


def syntax_problem(source: str) -> str | None:
    try:
        result = _ask_shell("-n", "-c", "--", source)
    except OSError as error:
        return f"the script cannot be given to {SHELL} ({error.strerror}): put it in a file"
    complaint = result.stderr.decode(errors="replace").strip()
    return f"the script is not valid for {SHELL}: {complaint}" if result.returncode else None


def _ask_shell(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([SHELL, *arguments], stdin=subprocess.DEVNULL, capture_output=True)


def _shell_problems(source: str, cwd: Path, search_path: str) -> Iterator[str]:
    if "\0" in source:  # reported with the options
        return
    if problem := syntax_problem(source):
        hint = " If the line holds ` #`, which starts a YAML comment, put it in a `|` block."
        yield f"{problem}.{hint if 'quote' in problem or 'matching' in problem else ''}"
        return
    stages = Outline(source).stages
    # In anything more than one pipeline, an earlier command may provide a later one.
    if stages and stages[-1].final and all(stage.feeds_another for stage in stages[:-1]):
        for stage in stages:
            words = [word.text if _PLAIN_WORD.fullmatch(word.text) else "" for word in stage.words]
            problem = command_problem(words, cwd, search_path) if words and words[0] else None
            if problem and not _is_in_shell(words[0]):
                yield problem
    elif not any(stage.words and stage.words[0].text == "cd" for stage in stages):
        programs = [stage.words[0].text for stage in stages if stage.words]
        for program in filter(lambda it: "/" in it, programs):
            if problem := shebang_problem(program, cwd, None):
                yield problem


def _is_in_shell(name: str) -> bool:
    """Whether it is one of the shell's own commands, such as `cd`."""
    found = _ask_shell("-c", 'PATH=/dev/null; command -v -- "$1"', "sh", name)
    return "/" not in name and not found.returncode


def _check_requests(component: Component, bolt: str, retried: bool) -> Mistakes:
    mode = component.options.get("mode")
    if mode == "stream" or (mode == "batch" and retried):
        message = (
            f"`{mode}` cannot tell which request a line of output belongs to, and the"
            f" coordinated bolt `{bolt}` needs to know. Use `map`, `filter` or `each`."
        )
        yield "mode", message


def wrap_arguments(options: ScriptOptions, streams: Streams) -> list[str]:
    """What follows `anybolt wrap` to run the same component on any multilang host."""
    arguments = [] if options.mode else ["--spout"]
    for name, value in (_given(options) | {"fields": streams.get("default", ())}).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif value == () and name == "send":
            arguments.append("--send=")
        elif isinstance(value, tuple | list):
            arguments += [f"--{flag.removesuffix('s')}={item}" for item in value]
        else:
            arguments.append(f"--{flag}={value}")
    if isinstance(options.script, str):
        return [*arguments, "--shell", "--", options.script]
    return [*arguments, "--", *options.script]


_ACKS_EARLY = "in `stream` mode its input is acked on hand-off"

SCRIPT = Connector(
    modules={"spout": "anybolt.connectors.script.spout", "bolt": "anybolt.connectors.script.bolt"},
    options=ScriptOptions,
    streams=_streams,
    check=_check,
    check_needs_inputs=False,
    check_programs=_check_programs,
    check_requests=_check_requests,
    stateless=lambda options: options.mode is not None and not remembers_lines(options),
    inexact=lambda options: _ACKS_EARLY if options.mode == "stream" else None,
    anchors=lambda options: options.mode != "stream",
    finite=lambda options: True,
    storm_command=lambda options, streams: ["anybolt", "wrap", *wrap_arguments(options, streams)],
    storm_differences={
        "spout": "Storm keeps no dead letters for a script's lines, and the topology goes on after"
        " the last."
    },
)
