"""What is known of each program: whether it reads its standard input, and how."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import basename

from anybolt.connectors.script.whole_input import awk, sed
from anybolt.connectors.script.whole_input.arguments import Arguments, includes_stdin

ReadFile = Callable[[str], str]  # the text of a file of code; empty if it cannot be had

_ALL = "needs all of its input"
_HEADER = "takes the first line for a header"


@dataclass(frozen=True)
class Reading:
    """How a command uses its standard input."""

    at_all: bool
    beyond_the_line: str | None = None  # a clause such as "`sort` needs all of its input"


# Their operands are files. Each has its options that take a value, and what it does.
_ALWAYS = {
    "sort": ("k t o S T --key --field-separator --output --buffer-size --parallel", _ALL),
    "uniq": (
        "f s w --skip-fields --skip-chars --check-chars",
        "compares each line with the one before",
    ),
    "wc": ("", "counts all of its input"),
    "head": ("n c --lines --bytes", "picks lines by their position"),
    "tail": ("n c --lines --bytes", "picks lines by their position"),
    "tac": ("s", _ALL),
    "nl": ("b d f h i l n s v w", "numbers lines"),
    "shuf": ("n o", _ALL),
    "column": ("c s o N R", "aligns all of its input"),
    "tsort|sponge|cksum|b2sum|md5(sum)?|sha\\d*sum": ("a", _ALL),
    "fmt|pr": ("w", "joins or numbers lines"),
    "comm|join|diff": ("t j 1 2 a v o e", "compares all of its input with a file"),
    "mapfile|readarray": ("", _ALL),
    "split|csplit": ("l n b a", "picks lines by their position"),
}
_LINE_BY_LINE = {"cut": "d f c b", "rev": "", "fold": "w", "expand": "t", "iconv": "f t"}
_READ_NOTHING = "echo|printf|date|ls|find|seq|pwd|hostname|uname|ps|du|df|which|yes"
_GREP_VALUED = "e f m A B C d D --regexp --file --max-count --context --label"
_GREP_OPTIONS = {
    "c --count": "counts all of its input",
    "n b --line-number --byte-offset": "numbers lines",
    "m --max-count": "stops after some matches",
    "A B C 1 2 3 4 5 6 7 8 9 --after-context --before-context --context": "prints nearby lines",
    "q l L --quiet --silent": "gives one answer for all of its input",
    "z --null-data": "reads across lines",
}
_PERL = {
    r"(?<![$\\])\$\.": "uses the line number `$.`",
    r"\bEND\s*\{|\}\s*\{\s*(print|say)|\beof\b": "acts at the end of its input",
    r"\bBEGIN\s*\{[^}]*\b(printf?|say|puts)\b(?!\s+STDERR)": "prints at BEGIN",
    r"\b(if|unless)\s*\(?\s*(\d+|/[^/]*/)\s*\.\.": "selects a range of lines",
    r"(?s)^(?!.*%\w+\s*(;|=\s*\(\))).*(!\s*|unless\s+)\$\w+\{[^}]*\}\+\+": "remembers lines",
    r"\b(sort|reverse)\s*(\{[^}]*\})?\s*\(?<(STDIN)?>|\b(STDIN|ARGF)\.(readlines\.)?sort": _ALL,
}
_IN_CALL = r"(?:[^()\n]|\((?:[^()]|\([^()]*\))*\))*?"  # and in no call within that
_PYTHON = {
    r"\b(sorted|set|sum|max|min|len|Counter|json\.load)\("
    rf"((list|map)\(([\w.]+, *)?|{_IN_CALL}\bin )?(sys\.)?stdin\b": _ALL,
    r"\bstdin\.readlines\(\)\[1:|(?s:\bstdin\.readline\(\).*\bin (sys\.)?stdin\b)": _HEADER,
    r"\benumerate\((sys\.)?stdin\b": "numbers lines",
    r"\b(next|DictReader|read_csv)\((sys\.)?stdin\b(?!.*(names=|header=None))": _HEADER,
}
_MILLER_HEADERS = r"--[io]?(csv|tsv|pprint)(lite)?|--[ctp]2\w|--\w2[ctp]"
_MILLER_VERBS = {"sort", "uniq", "count", "count-distinct", "stats1", "top", "head", "tail", "tac"}


def reading_of(words: Sequence[str], read_file: ReadFile) -> Reading | None:
    """None for a program that is not known."""
    name = basename(words[0])
    for pattern, (valued, what) in _ALWAYS.items():
        if re.fullmatch(f"g?({pattern})", name):
            return _always(Arguments(words, valued), what)
    if name in _LINE_BY_LINE:
        return Reading(includes_stdin(Arguments(words, _LINE_BY_LINE[name]).operands))
    if re.fullmatch(_READ_NOTHING, name):
        return Reading(False)
    for pattern, judge in _JUDGES.items():
        if re.fullmatch(pattern, name):
            return judge(words, read_file)
    return None


def _reading(files: Sequence[str], subject: str, what: str | None) -> Reading:
    return Reading(includes_stdin(files), what and f"`{subject}` {what}")


def _first_match(patterns: dict[str, str], code: str) -> str | None:
    return next((what for pattern, what in patterns.items() if re.search(pattern, code)), None)


def _code_and_files(
    arguments: Arguments, inline: str, from_file: str, read_file: ReadFile
) -> tuple[str, list[str]]:
    """For a program whose first operand is its code, unless an option gives that."""
    parts = [*arguments.values(inline), *map(read_file, arguments.values(from_file))]
    if parts:
        return "\n".join(parts), arguments.operands
    return "".join(arguments.operands[:1]), arguments.operands[1:]


def _always(arguments: Arguments, what: str) -> Reading:
    name = arguments.program
    if name.endswith("shuf") and arguments.given("i e --input-range --echo"):
        return Reading(False)
    if arguments.given("--version --help"):
        return Reading(False)
    if name.endswith("sum") and arguments.given("c --check"):
        return Reading(True)
    if name.endswith("fmt") and (arguments.given("s 1") or arguments.values("w") == ["1"]):
        return Reading(includes_stdin(arguments.operands))  # it only splits lines
    files = [it for it in arguments.operands if not re.fullmatch(r"\+\d+", it)]  # as in `tail +2`
    return _reading([] if name in ("sponge", "mapfile", "readarray") else files, name, what)


def _cat(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words)
    if option := arguments.given("n b --number --number-nonblank"):
        return _reading(arguments.operands, f"cat {option}", "numbers lines")
    option = arguments.given("s --squeeze-blank")
    return _reading(arguments.operands, f"cat {option}", option and "looks at the line before")


def _paste(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, "d --delimiters")
    joins = arguments.given("s --serial") or len(arguments.operands) > 1
    return _reading(arguments.operands, "paste", "joins lines" if joins else None)


def _tr(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words)
    old, new = [*arguments.operands, "", ""][:2]
    drops_breaks = re.search(r"\\n|\n", old) and not re.search(r"\\[n0]|\n", new)
    joins = drops_breaks and (new or arguments.given("d")) and not arguments.given("c C")
    return _reading([], "tr", "joins lines" if joins else None)


def _grep(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, _GREP_VALUED + " g t T" * (basename(words[0]) == "rg"))
    files = arguments.operands[0 if arguments.given("e f --regexp --file") else 1 :]
    if not files and arguments.given("R --recursive"):
        return Reading(False)
    for options, what in _GREP_OPTIONS.items():
        if option := arguments.given(options):
            return _reading(files, f"{arguments.program} {option}", what)
    return Reading(includes_stdin(files))


def _awk(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, "F v f e i W --file --source --assign --field-separator")
    code, operands = _code_and_files(arguments, "e --source", "f --file", read_file)
    files = [it for it in operands if not re.match(r"\w+=", it)]
    settings = [it for it in (*arguments.values("v --assign"), *operands) if it.startswith("RS=")]
    code += "\nBEGIN { RS = 0 }" * bool(settings)
    return _reading(files, arguments.program, awk.beyond_the_line(code, len(files) > 1))


def _sed(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, "e f l --expression --file")
    code, files = _code_and_files(arguments, "e --expression", "f --file", read_file)
    if option := arguments.given("z --null-data"):
        return _reading(files, f"sed {option}", "reads across lines")
    return _reading(files, "sed", sed.beyond_the_line(code))


def _jq(words: Sequence[str], read_file: ReadFile) -> Reading:
    valued = "L --indent --arg=2 --argjson=2 --slurpfile=2 --rawfile=2"
    arguments = Arguments(words, valued)
    code, files = _code_and_files(arguments, "", "", read_file)
    code = read_file(code) if arguments.given("f --from-file") else code
    files = [] if arguments.given("--args --jsonargs") else files
    if option := arguments.given("s --slurp"):
        return _reading(files, f"jq {option}", _ALL)
    code = re.sub(r'"(?:\\.|[^"\\])*"|#.*', "", code)
    if arguments.given("n --null-input"):
        code = re.sub(r"^\s*inputs\s*(\||$)", "", code)  # the usual way to take one at a time
    # After `{` or `,` and before `,` or `}`, the word is short for a field.
    code = re.sub(r"(?<=[{,])\s*\w+\s*(?=[,}])(?=[^][()]*\})", "", code)
    word = re.search(r"(?<![\w.$])(inputs?|input_line_number)\b(?!\s*:)", code)
    return _reading(files, "jq", word and f"uses `{word[0]}`")


def _perl_or_ruby(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, "e E M m I r")
    inline = bool(arguments.given("e E"))
    if inline and any(re.match(r"-[a-z]*(0|g$)", it) and "l0" not in it for it in words[1:]):
        return _reading(arguments.operands, arguments.program, "reads across lines")
    if not inline:  # a whole program's operands need not be files, nor its lines the input's
        return Reading(True)
    code = "\n".join(arguments.values("e E"))
    return _reading(arguments.operands, arguments.program, _first_match(_PERL, code))


def _python(words: Sequence[str], read_file: ReadFile) -> Reading:
    arguments = Arguments(words, "c m W X")
    code = "".join(arguments.values("c") or map(read_file, arguments.operands[:1]))
    return _reading([], arguments.program, _first_match(_PYTHON, code))


def _datamash(words: Sequence[str], read_file: ReadFile) -> Reading:
    by_line = {"reverse", "cut", "round", "floor", "ceil", "trunc", "md5", "base64", "debase64"}
    is_by_line = by_line.intersection(words) and not re.search(r" -H|--header", " ".join(words))
    return _reading([], "datamash", None if is_by_line else _ALL)


def _miller(words: Sequence[str], read_file: ReadFile) -> Reading:
    if {"-n", "--from"}.intersection(words):
        return Reading(False)
    if verb := next((it for it in words if it in _MILLER_VERBS), None):
        return _reading([], f"mlr {verb}", _ALL)
    formats = [it for it in words if it.startswith("--") and re.fullmatch(_MILLER_HEADERS, it)]
    is_headless = re.search(r" (-N|--implicit-\w+-header|--headerless-\w+)", " ".join(words))
    return _reading([], "mlr", "reads or writes a header" if formats and not is_headless else None)


def _csv_tool(words: Sequence[str], read_file: ReadFile) -> Reading:
    name, line = basename(words[0]), " ".join(words)
    if any(re.search(r"\.[ct]sv$", it) for it in words[1:]) and "-" not in words:
        return Reading(False)
    if re.match(r"\S*(csv|[xq]sv |csvtk )(sort|stat|look|sql|join|count|freq|dedup|uniq)", line):
        return _reading([], name, _ALL)
    # csvcut passes its first line on like any other, and csvkit's -H makes up a header.
    by_number = name == "csvcut" and re.fullmatch(r"\S+ -[cC] ?[\d,-]+", line)
    is_headless = name in ("xsv", "qsv", "csvtk") and re.search(r" (-[nH]|--no-header)", line)
    return _reading([], name, None if by_number or is_headless else _HEADER)


_JUDGES: dict[str, Callable[[Sequence[str], ReadFile], Reading]] = {
    "cat": _cat,
    "paste": _paste,
    "tr": _tr,
    "[zg]?[ef]?grep|rg": _grep,
    "[gmn]?awk": _awk,
    "g?sed": _sed,
    "jq|gojq|jaq": _jq,
    "perl|ruby": _perl_or_ruby,
    r"python[\d.]*": _python,
    "datamash": _datamash,
    "mlr": _miller,
    "csv(cut|grep|sort|stat|json|look|sql|join|stack|tk)|[xq]sv": _csv_tool,
}
