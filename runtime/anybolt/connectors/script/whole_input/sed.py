"""What in a sed script reaches beyond the current line."""

import re

_SET = r"\[\^?\]?[^]\n]*\]"  # a delimiter in it ends nothing
_PATTERN = rf"(?:/(?:\\.|{_SET}|[^/\\])*+/|\\(?P<mark>.)(?:\\.|.)*?(?P=mark))[IM]*"
_COMMAND = re.compile(
    rf"""[\s;]*+
    (?! \$ (?: \{{?\w\w | [(\d] ) )  # the shell fills this in, so nothing more is known
    (?: (?P<position>[\d$]) | (?:{_PATTERN})? \s* (?: (?P<range>,) | !? \s* (?:
        [sy] (?P<cut>.) (?> \\. | {_SET} | [^\\] )*? (?P=cut) (?:\\.|[^\\])*? (?P=cut)
            [gpiImMe\d]* (?:w[^\n]*)?
        | [aic] (?:\\.|[^\n])*
        | [\#rRwWe] [^\n]*
        | [:btT] [^;\n}}]*
        | (?P<letter>[^sy])
    )))""",
    re.VERBOSE | re.DOTALL,
)


def beyond_the_line(script: str) -> str | None:
    letters, at = "", 0
    while command := _COMMAND.match(script, at):
        if command["position"]:
            return "picks lines by their position"
        if command["range"]:
            return "selects a range of lines"
        letters, at = letters + (command["letter"] or ""), command.end()
    if "=" in letters:
        return "numbers lines"
    if re.search("[nN]", letters):
        return "reads on into the next line"
    if re.search("[qQ]", letters):
        return "stops before the end of its input"
    if re.search("[hHx]", letters) and re.match("[^h]*[gGHx]", letters):
        return "holds text from line to line"
    return None
