"""Keeps what a template prints from changing the Markdown or the code around it.

A template's values are first printed as opaque holes. The text around them, which only the template's author wrote,
then says what each hole lies in, and so how its value is escaped.
"""

import re
import shlex
from collections.abc import Callable
from typing import Literal, cast
from urllib.parse import quote

# Plain text; text to show as a code span or a link; and a piece of code that is already quoted.
Kind = Literal["text", "span", "link", "python", "shell"]

_HOLE = re.compile("\0(text|span|link|python|shell):((?:[0-9a-f]{2})*)\0")
_FENCE = re.compile(r"[\s>]*(`{3,}(?=[^`]*$)|~{3,})\s*(\w*)")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?i:(?<=www))\.|(?<=\\)[()]|^\(")
_PYTHON_OPEN = re.compile(r"""(?:[^"'#]|#.*\n|("{3}|'{3}|["'])(?:\\[\s\S]|[^\\])*?\1)*+(.?)""")
_SHELL_OPEN = re.compile(r"""(?:\\[\s\S]|(?<!\S)#.*\n|(?<=\S)#|[^"'#\\]|'[^']*'|"(?:\\[\s\S]|[^"\\])*")*+(.?)""")


class Markdown(str):
    """Text that is printed as it is."""


def hole(value: object, kind: Kind = "text") -> Markdown:
    if isinstance(value, Markdown) and kind == "text":
        return value
    text = _HOLE.sub(_value, str(value))  # what a macro has printed holds holes already
    return Markdown(f"\0{kind}:{text.encode(errors='surrogatepass').hex()}\0")


def through_holes(change: Callable[..., str]) -> Callable[..., str]:
    """A filter that also works on what a block or a macro has printed: it changes values, and spares their holes."""

    def apply(text: object, *arguments: object, **named: object) -> str:
        def changed(match: re.Match[str]) -> str:
            if not (kind := match[1]):
                return change(match[0], *arguments, **named)
            return hole(change(_value(match), *arguments, **named), cast(Kind, kind))

        return re.sub(f"{_HOLE.pattern}|[^\0]+", changed, str(text))

    return apply


def filled(page: str) -> str:
    lines, fence, language, code = [], "", "", ""
    for line in page.split("\n"):
        parts = _HOLE.split(line)
        if "\0" in "".join(parts[::3]):
            raise ValueError("a filter has cut into a printed value. Apply it to the value, and not to a block.")
        done = own = parts[0]  # the line so far, and the template's share of it
        for index, match in enumerate(_HOLE.finditer(line), 1):
            kind, text = match[1], _value(match)
            done += _in_block(kind, text, language, code + own) if fence else _in_prose(kind, text, own, done)
            done, own = done + parts[3 * index], own + "\0" + parts[3 * index]
        lines.append(done)
        if not fence and (opening := _FENCE.match(own)):
            fence, language, code = opening[1], opening[2].lower(), ""
        elif fence and re.fullmatch(rf"[\s>]*{fence}+\s*", own):
            fence = ""
        else:
            code += own + "\n"
    return "\n".join(lines)


def shell_word(text: str) -> str:
    """One word on one line, whatever it holds."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode(errors="surrogateescape")) + "'"


def python_literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text


def _value(match: re.Match[str]) -> str:
    content = bytes.fromhex(match[2])
    try:
        return content.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # text that only looks like a hole
        return match[0]


def _in_prose(kind: str, text: str, own: str, done: str) -> str:
    if re.search(r"\]\([^)]*$|<(https?://[^\s>]*)?$", own):  # the address of a link
        return quote(text, safe="/:?=&#%@+,;", errors="surrogatepass")
    text, is_in_table = _printable(text), own.lstrip("> ").startswith("|")
    if len(re.findall(r"(?<!\\)`+", own)) % 2:  # a code span of the template's own
        return _spelled_out("`", _in_cell(text) if is_in_table else text)
    if kind == "link" and re.fullmatch(r"https?://[^\s<>|\\]+", text):
        return f"<{text}>"
    if kind in ("span", "link"):
        return _span(_in_cell(text) if is_in_table else text)
    text = _MARKUP.sub(r"\\\g<0>", re.sub("  +", " ", text))
    # Where it could start a list, a rule or an indented block, or leave a line blank.
    if re.fullmatch(r"[\s>*+-]*", done):
        return re.sub(r"^(\d*)([.)](?!\S)|(?<!\d)[-+=:])", r"\1\\\2", "&nbsp;" if text == " " else text.lstrip())
    return text


def _in_cell(text: str) -> str:
    # Parsers disagree on whether a backslash before the escaped bar undoes its escape.
    return re.sub(r"\\(?=\|)", r"\\x5c", text).replace("|", r"\|")


def _span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    is_padded = "`" in text or not text or (text[0] == text[-1] == " " and not text.isspace())
    return f"{fence} {text} {fence}" if is_padded else f"`{text}`"


def _in_block(kind: str, text: str, language: str, before: str) -> str:
    escape = _LANGUAGES.get(language)
    return escape(kind, text, before) if escape else _spelled_out("`~<", _printable(text))


def _in_python(kind: str, text: str, before: str) -> str:
    if _opened(_PYTHON_OPEN, before):
        return _printable(_spelled_out("\\\"'{}`~<", text))
    is_name_or_number = not text or text.isidentifier() or re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text, re.ASCII)
    return text if kind == "python" or is_name_or_number else python_literal(text)


def _in_shell(kind: str, text: str, before: str) -> str:
    if (mark := _opened(_SHELL_OPEN, before)) == "#":
        return _printable(text)
    if kind == "shell" and not mark:
        return text
    return text if (word := shell_word(text)) == text else f"{mark}{word}{mark}"


_LANGUAGES: dict[str, Callable[[str, str, str], str]] = {
    **dict.fromkeys(("python", "py", "python3"), _in_python),
    **dict.fromkeys(("sh", "bash", "zsh", "shell", "console"), _in_shell),
}


def _opened(pattern: re.Pattern[str], code: str) -> str:
    """The quote or the comment sign that is still open at the end of the code, if any is."""
    match = pattern.match(code)
    return match.groups()[-1] if match else ""


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _spelled_out(characters: str, text: str) -> str:
    return text.translate({ord(c): f"\\x{ord(c):02x}" for c in characters})
