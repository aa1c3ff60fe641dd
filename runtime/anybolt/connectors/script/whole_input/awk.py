"""What in an awk program reaches beyond the current line."""

import re
from collections.abc import Iterator

# A slash starts a pattern only where an operand is due. Anywhere else it divides.
_LITERAL = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*")|#[^\n]*"""
    r"|(?P<before>(?:^|[\n(,{};!~&|=?:])[ \t]*)/(?:\\.|\[\^?\]?[^]\n]*\]|[^/\\\n])+/",
    re.DOTALL,
)
_TO_STDERR = re.compile(r"\bprintf?\b[^;{}\n]*(>|\|)\s*STDERR")
# True of the first file alone, and so of a table to look things up in.
_IN_FIRST_FILE = re.compile(r"\b(NR\s*[=!]=\s*FNR|FNR\s*[=!]=\s*NR)\b")
_PIPED = re.compile(r'(?<!\|)\|\s*"(sort|uniq|wc|head|tail|tac|column)\b')
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_SUBSCRIPTS = r"(?:\[(?:[^][]|\[[^][]*\])*\])*"
_EXPRESSION = r"(?:[^;\n}()]|\((?:[^()]|\([^()]*\))*\))*?"  # the start of one
_SETTINGS = {"NF", "FS", "OFS", "ORS", "RSTART", "RLENGTH"}


def beyond_the_line(program: str, has_table: bool) -> str | None:
    """With `has_table`, it reads a file before its standard input."""
    code = _TO_STDERR.sub("", _LITERAL.sub(_stand_in, program))
    rules = list(_rules(code))
    if has_table:
        rules = [rule for rule in rules if not re.match(r"F?NR\s*==\s*F?NR\b", rule[0])]
    main = [rule for rule in rules if not re.match(r"(BEGIN|END|func(tion)?)\b", rule[0])]
    text = "\n".join(f"{pattern} {action}" for pattern, action in rules)
    if number := re.search(r"\bF?NR\b", _IN_FIRST_FILE.sub("", text) if has_table else text):
        return f"uses the line number {number[0]}"
    if (piped := _PIPED.search(program)) and not re.search(r"\bclose\b", text):
        return f"pipes its output to `{piped[1]}`"
    if re.search(r"\bRS\s*=[^=]", text):
        return "sets RS, so a record may span lines"
    for pattern, action in rules:
        if pattern == "END" and re.search(r"\b(printf?|system)\b", action):
            return "prints at END"
        if pattern == "BEGIN" and re.search(r"\bprintf?\b", action):
            return "prints at BEGIN"
    if re.search(r"(?<![|&])(?<![|&]\s)\bgetline\b(?![\w\s\[\]]*<)", text):
        return "reads another line with getline"
    if any(re.search(r"\b(exit|nextfile)\b(?!\s*\(?[1-9])", action) for _, action in main):
        return "stops before the end of its input"
    if any("," in re.sub(r"\(.*\)|\[.*\]", "", pattern) for pattern, _ in main):
        return "selects a range of lines"
    if name := _carried_variable(main, text) or _remembered_variable(main):
        return f"carries `{name}` from line to line"
    return None


def _stand_in(literal: re.Match[str]) -> str:
    if text := literal["text"]:
        return "STDERR" if re.search("stderr|>&2", text) else '""'
    return "" if literal["before"] is None else f'{literal["before"]}""'


def _rules(code: str) -> Iterator[tuple[str, str]]:
    """Each pattern, with its action and that action's braces."""
    depth = start = opening = 0
    for mark in re.finditer(r"[{}]|(?<![,&|\\])[;\n]|\Z", code):
        if mark[0] == "{":
            opening = opening if depth else mark.start()
            depth += 1
        elif mark[0] == "}":
            if not (depth := depth - 1):
                yield code[start:opening].strip(), code[opening : mark.end()]
                start = mark.end()
        elif not depth and not re.match(r"\s*func(tion)?\b", code[start:]):
            yield code[start : mark.start()].strip(), ""
            start = mark.end()


def _carried_variable(main: list[tuple[str, str]], whole: str) -> str | None:
    """One that the rules change, and use before they have given it a value for this line."""
    text = "\n".join(f"{pattern} {action}" for pattern, action in main)
    for_every_line = "\n".join(
        re.sub(r"\{[^{}]*\}|\b(if|else)\b[^;\n]*", "", action[1:-1])
        for pattern, action in main
        if not pattern
    )
    for name in dict.fromkeys(_NAME.findall(text)):
        it = rf"(?<![\w$]){name}\b"
        changed = rf"{it}{_SUBSCRIPTS}\s*(\+\+|--|[-+*/%^]?=(?!=))|(\+\+|--)\s*{it}"
        emptied = rf"\bdelete\s+{it}(?!\s*\[)|\b(split|match|patsplit)\s*\([^;\n]*?,\s*{it}"
        reset = rf'{it}\s*=\s*(0|"")\s*([;\n}}]|$)|{emptied}'
        if name in _SETTINGS or not re.search(changed, text) or re.search(reset, for_every_line):
            continue
        if not re.search(it, re.sub(rf"[;{{\n]\s*{name}\+\+\s*(?=[;\n}}])", "", whole)):
            continue  # a count that is only for stderr
        first_use = re.search(rf"\b{name}\b", text)
        assigned = rf"{it}{_SUBSCRIPTS}\s*=(?!=)(?!{_EXPRESSION}(\([^;\n}})]*)?\b{name}\b)"
        given = re.search(rf"{assigned}|{emptied}|\b(for\s*\(|getline)\s*{it}", text)
        if first_use and not (given and given.start() <= first_use.start()):
            return str(name)
    return None


def _remembered_variable(main: list[tuple[str, str]]) -> str | None:
    """One that is set for some lines and used for others, as in `/^start/ { on = 1 } on`."""
    for name in dict.fromkeys(_NAME.findall(" ".join(action for _, action in main))):
        it = rf"(?<![\w$]){name}\b"
        setters = [rule for rule in main if re.search(rf"{it}\s*=(?!=)", " ".join(rule))]
        users = [rule for rule in main if rule not in setters and re.search(it, " ".join(rule))]
        if name in _SETTINGS or not (setters and users) or not all(rule[0] for rule in setters):
            continue
        # Several rules may set it for all lines between them, but a flag has one for on and off.
        if len(setters) == 1 or any(pattern.lstrip("!") == name for pattern, _ in users):
            return str(name)
    return None
