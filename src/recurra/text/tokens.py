"""The one tokeniser, for training and tagging. Fitted to a corpus, it cuts raw text as the corpus was cut."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

from recurra.text.atoms import Offsets, find_atoms, find_characters

_CLITICS = ("'s", "'m", "'d", "'t", "'re", "'ve", "'ll")
_NUMBER_JOINTS = ("9.9", "9,9", "9:9")
_SENTENCE_MARKS = ".,?!。，？！"
_PUNCTUATION = _SENTENCE_MARKS + ";:'\"()[]-–—…“”‘«»¿¡、；：（）「」『』《》"
_MAX_ATOMS = 24  # in a token that is remembered whole
_CACHED_CHUNKS, _CACHED_LENGTH = 20_000, 32


def _fold(text: str) -> str:
    return text.lower().replace("’", "'")


def _joint(left: str, mark: str, right: str) -> str:
    """The kind of place where a mark stands between two words, such as "a-a" or "9:9"; else ""."""
    if len(mark) > 1 or mark.isalnum() or not (left[-1:].isalnum() and right[:1].isalnum()):
        return ""
    return ("9" if left[-1].isdigit() else "a") + mark + ("9" if right[0].isdigit() else "a")


class Tokenizer:
    """Cuts text into tokens and keeps their offsets.

        tokenizer = Tokenizer.fit([["play", "u2", "s", "latest"]])
        tokenizer("Play U2's latest.")  # ["Play", "U2", "s", "latest"], [(0, 4), (5, 7), (8, 9), (10, 16)]

    Text is cut into atoms (see `find_atoms`), and neighbouring atoms are then merged:

    - `whole`: lower-case tokens of several atoms, such as "st." or "'s"; the longest match wins.
    - `joints`: where a mark does not end a word. With "a-a" and "9:9", "lo-fi" and "7:30" are single tokens.
    - `skipped`: marks that are no token, because the corpus lacks them and so no model knows them.
    - `characters`: every character is a token, in Latin words too, as in many Chinese corpora.
    """

    def __init__(
        self,
        whole: Iterable[str] = _CLITICS,
        joints: Iterable[str] = _NUMBER_JOINTS,
        skipped: Iterable[str] = (),
        characters: bool = False,
    ) -> None:
        self.whole = frozenset(whole)
        self.joints = frozenset(joints)
        self.skipped = frozenset(skipped)
        self.characters = characters
        self._prefixes = {token[:end] for token in self.whole for _, end in find_atoms(token)[:_MAX_ATOMS]}
        self._cuts: dict[str, Offsets] = {}

    def __call__(self, text: str) -> tuple[list[str], Offsets]:
        """The tokens, and the (start, end) of each: `text[start:end]` is the token."""
        if self.characters:
            offsets = [span for span in find_characters(text) if _fold(text[span[0]]) not in self.skipped]
            return [text[start:end] for start, end in offsets], offsets
        tokens, offsets = [], []
        end = 0
        for chunk in text.split():
            start = text.find(chunk, end)
            end = start + len(chunk)
            if chunk.isalnum() and chunk.isascii():
                tokens.append(chunk)
                offsets.append((start, end))
                continue
            for first, last in self._cuts.get(chunk) or self._cut_and_remember(chunk):
                tokens.append(chunk[first:last])
                offsets.append((start + first, start + last))
        return tokens, offsets

    def _cut_and_remember(self, chunk: str) -> Offsets:
        cuts = self._cut(chunk)
        if len(chunk) <= _CACHED_LENGTH:
            if len(self._cuts) >= _CACHED_CHUNKS:
                self._cuts.clear()
            self._cuts[chunk] = cuts
        return cuts

    def _cut(self, chunk: str) -> Offsets:
        """The tokens of a run of text without spaces."""
        spans = find_atoms(chunk)
        atoms = [_fold(chunk[start:end]) for start, end in spans]
        cuts: Offsets = []
        index = 0
        while index < len(atoms):
            first, index = index, self._end_of_whole(atoms, index)
            while (
                index + 1 < len(atoms)
                and _joint(*atoms[index - 1 : index + 2]) in self.joints
                and self._end_of_whole(atoms, index) == index + 1
            ):
                index += 2
            start, end = spans[first][0], spans[index - 1][1]
            if index == first + 1 and atoms[first] in self.skipped:
                is_minus = first == 0 and chunk[0] == "-" and chunk[1:2].isdigit()
                if not is_minus:
                    continue
            cuts.append((start, end))
        return self._cut_negation(chunk, cuts) if "n't" in self.whole else cuts

    def _end_of_whole(self, atoms: list[str], first: int) -> int:
        """One past the last atom of the longest whole token that starts at `first`, or of that atom alone."""
        best = end = first + 1
        token = atoms[first]
        while end < len(atoms) and token in self._prefixes:
            token += atoms[end]
            end += 1
            if token in self.whole:
                best = end
        return best

    def _cut_negation(self, chunk: str, cuts: Offsets) -> Offsets:
        """Treebanks write "do n't": the one common cut that falls inside an atom."""
        at = chunk.replace("’", "'").replace("N'T", "n't").find("n't")
        if at < 1 or chunk[at + 3 : at + 4].isalnum():
            return cuts
        before = [(start, min(end, at)) for start, end in cuts if start < at]
        if not before or _fold(chunk[before[-1][0] : at + 3]) in self.whole:
            return cuts
        return [*before, (at, at + 3), *((max(start, at + 3), end) for start, end in cuts if end > at + 3)]

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[str]]) -> "Tokenizer":
        """The tokeniser that cuts text the way these lists of tokens were cut."""
        sentences = list(sentences)
        written = list(chain.from_iterable((*sentence, "") for sentence in sentences))
        folded = {token: _fold(token) for token in set(written)}
        stream = [folded[token] for token in written]
        counts = Counter(stream)
        del counts[""]

        rare = len(sentences) / 200
        stripped = sum(counts[mark] for mark in _SENTENCE_MARKS) <= rare
        skipped = {mark for mark in _PUNCTUATION if not counts[mark]} if stripped else set()
        # To a model that has never seen a full stop it is a new word, and often ends up inside an entity.
        known = {unicodedata.normalize("NFKC", mark) for mark in _SENTENCE_MARKS if counts[mark]}
        unknown = {mark for mark in _SENTENCE_MARKS if unicodedata.normalize("NFKC", mark) not in known}
        if _spells_out_words(counts):
            return cls((), (), skipped | unknown, characters=True)

        compounds = {
            token: [token[start:end] for start, end in spans]
            for token in counts
            if not (token.isascii() and token.isalnum()) and len(spans := find_atoms(token)) > 1
        }
        pairs = Counter(pairwise(stream))
        whole = {
            token
            for token, atoms in compounds.items()
            if len(atoms) <= _MAX_ATOMS
            and "".join(atoms) == token
            and not _more_often_apart(counts[token], atoms, pairs, skipped)
        }
        joints = _fit_joints(stream, counts, compounds, skipped)
        if "a'a" not in joints and "'" not in skipped and counts["'"] <= counts["'s"]:
            whole.update(_CLITICS)
        return cls(whole, joints, skipped | unknown)

    def extended(self, sentences: Sequence[Sequence[str]]) -> "Tokenizer":
        """This tokeniser, changed only as far as these sentences' tokens need to stay as they are."""
        tokens = {_fold(token) for token in set(chain.from_iterable(sentences))}
        whole = self.whole | (Tokenizer.fit(sentences).whole & tokens)
        characters = self.characters and all(len(find_characters(token)) < 2 for token in tokens)
        return Tokenizer(whole, self.joints, self.skipped - tokens, characters)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for a model file."""
        return {
            "whole": sorted(self.whole),
            "joints": sorted(self.joints),
            "skipped": sorted(self.skipped),
            "characters": self.characters,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Tokenizer":
        """The inverse of `to_dict`. Anything else raises KeyError or TypeError."""
        lists = [data[name] for name in ("whole", "joints", "skipped")]
        if not all(isinstance(item, str) and item for items in lists for item in items):
            raise TypeError("a tokeniser's lists hold strings")
        return cls(lists[0], lists[1], lists[2], characters=bool(data["characters"]))


def _spells_out_words(counts: Counter[str]) -> bool:
    """Whether even Latin words and numbers come a character at a time."""
    single = sum(count for token, count in counts.items() if len(token) == 1)
    latin = sum(count for token, count in counts.items() if token.isascii() and token.isalnum())
    longer_latin = sum(count for token, count in counts.items() if len(token) > 1 and token.isascii())
    return single > 0.99 * counts.total() and latin > 20 * longer_latin


def _more_often_apart(count: int, atoms: list[str], pairs: Counter[Any], skipped: set[str]) -> bool:
    """Whether a token such as "it." is a slip in a corpus that usually writes "it ."."""
    parts = [atom for atom in atoms if atom not in skipped]
    if len(atoms) == 3 and atoms[1] == "'" and pairs[atoms[0], "'" + atoms[2]] > count:
        return True
    return len(parts) == 2 and pairs[parts[0], parts[1]] > count


def _fit_joints(
    stream: list[str], counts: Counter[str], compounds: dict[str, list[str]], skipped: set[str]
) -> set[str]:
    """The kinds of joint that the corpus has more often inside tokens than between them."""
    votes: Counter[str] = Counter()
    for token, atoms in compounds.items():
        for left, mark, right in zip(atoms, atoms[1:], atoms[2:], strict=False):
            votes[_joint(left, mark, right)] += counts[token]
    marks = {token for token in counts if len(token) == 1 and not token.isalnum()}
    for index, token in enumerate(stream):
        # A comma between two numbers in a list says nothing against "1,000".
        if token in marks and (joint := _joint(stream[index - 1], token, stream[index + 1])) != "9,9":
            votes[joint] -= 1
    apart = sum(counts[clitic] + (counts[clitic[1:]] if "'" in skipped else 0) for clitic in _CLITICS)
    votes["a'a"] -= apart
    votes["9'a"] = votes["a'a"]
    unopposed = {joint for joint in _NUMBER_JOINTS if votes[joint] == 0 and joint[1] not in skipped}
    return {joint for joint, vote in votes.items() if joint and vote > 0} | unopposed


tokenize = Tokenizer()
