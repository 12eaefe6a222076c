"""The smallest pieces that text is cut into, and how tokens are put back together as text."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

Offsets = list[tuple[int, int]]

# Han, kana, and the punctuation and full-width forms that are set among them.
_CJK = (
    "\u2e80-\u2fdf\u3001-\u312f\u31a0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff"
)
_starts_with_cjk = re.compile(f"[{_CJK}]").match
_UNSPACED_SCRIPTS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

# The repeats before the "@" are bounded, so that no input takes quadratic time.
_ADDRESS = (
    r"(?:https?://|www\.)[!#-;=?-~]*[A-Za-z0-9/=_#-]"
    r"|[A-Za-z0-9][A-Za-z0-9._+-]{0,63}+@[A-Za-z0-9-]{1,63}+(?:\.[A-Za-z0-9-]{1,63}+)+"
)
_ascii_atoms = re.compile(_ADDRESS + r"|(?:(?<!\w)[@#](?=[A-Za-z_]))?\w+|[!-~]", re.ASCII).finditer

Finder = Callable[[str], Iterator[re.Match[str]]]


@cache
def _unicode_finder(characters: bool) -> Finder:
    import regex  # a fifth of a short command's start-up, and ASCII text does without it

    # Flags come first because \X counts back through a run of them, in quadratic time.
    visible = r"[\U0001F1E6-\U0001F1FF]{1,2}|(?![\s\p{Cc}\p{Cf}\uFE0F])\X"
    # Decimal digits are never an unspaced script's, and "_" is a letter, as it is in ASCII.
    letter = rf"[[[\p{{L}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]\p{{Nd}}_]"
    inner = r"[\p{M}\u00AD\u200C\u200D\u2060]"
    word = rf"(?![0-9]\uFE0F?\u20E3)(?:(?<!{letter})[@#](?![0-9]))?{letter}(?:{letter}++|{inner}++)*+"
    pattern = visible if characters else f"{_ADDRESS}|{word}|{visible}"
    return regex.compile(pattern, regex.VERSION1).finditer  # type: ignore[return-value]


def find_atoms(text: str) -> Offsets:
    """Where the words, addresses and single other characters are. Spaces and invisible characters are none.

    In scripts written without spaces each character is an atom. A character is what a reader sees as one:
    with its combining marks, or a whole emoji sequence.
    """
    finder = _ascii_atoms if text.isascii() else _unicode_finder(False)
    return [match.span() for match in finder(text)]


def find_characters(text: str) -> Offsets:
    """Where the visible characters are."""
    return [match.span() for match in _unicode_finder(True)(text)]


def join_tokens(tokens: Sequence[str]) -> tuple[str, Offsets]:
    """Pre-split tokens as text, and their places in it: single spaces, but none in Chinese or Japanese."""
    text = " ".join(tokens)
    offsets = []
    start = 0
    if text.isascii() and "  " not in text:
        for token in tokens:
            end = start + len(token)
            offsets.append((start, end))
            start = end + 1
        return text, offsets
    parts = []
    last = " "
    for token in tokens:
        if not (last.isspace() or token.isspace() or (_starts_with_cjk(last) and _starts_with_cjk(token))):
            parts.append(" ")
            start += 1
        parts.append(token)
        offsets.append((start, start + len(token)))
        start += len(token)
        last = token[-1:]
    return "".join(parts), offsets


def place_tokens(text: str, tokens: Sequence[str]) -> Offsets | None:
    """Where the tokens stand in the text; None if it has other words, as when they were normalised."""
    offsets = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or (text[end:start] not in " " and any(map(str.isalnum, text[end:start]))):
            return None
        end = start + len(token)
        offsets.append((start, end))
    return None if any(map(str.isalnum, text[end:])) else offsets
