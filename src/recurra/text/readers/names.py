"""What people call each column or key, best first, after `simplify`."""

import re

TOKENS = ("tokens", "token", "words", "word", "form", "chars", "char", "character")
TAGS = (
    "nertags", "nertag", "ner", "nerlabels", "nerlabel", "biotags", "biotag", "bio", "iobtags", "iobtag",
    "iob", "iob2", "tags", "tag", "slots", "slot", "slottags", "slotlabels", "wordlabels", "labels", "label",
    "entitytag", "entity", "upos", "postags", "postag", "pos",
)  # fmt: skip
SENTENCE = (
    "sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentencenumber", "sentencenum", "sentenceno",
    "sentnum", "sentno", "utteranceid", "sentence", "sent", "sid",
)  # fmt: skip
IDENTIFIERS = ("id", "doc", "docid", "document", "documentid")
MARKED_TEXT = ("annotutt", "sentenceannotation")
TEXT = (
    *MARKED_TEXT,
    "text",
    "utterance",
    "utt",
    "sentence",
    "query",
    "question",
    "content",
    "message",
    "data",
)
SPANS = ("entities", "ents", "entitylabels", "spans", "label", "labels", "annotations", "slots", "ner")
INTENT = (
    "intent",
    "intents",
    "intentlabel",
    "intentname",
    "labeltext",
    "category",
    "class",
    "cats",
    "accept",
)
INTENT_OR_TAGS = ("label", "labels")
SPLIT = ("partition", "split")

_SPLIT_WORDS = {
    "train": "train", "training": "train",
    "dev": "dev", "devel": "dev", "development": "dev", "val": "dev", "valid": "dev", "validation": "dev",
    "testa": "dev", "test": "test", "testing": "test", "testb": "test",
}  # fmt: skip


def simplify(name: str) -> str:
    """`Sentence #` and `sentence` are one name, and so are `NER tags` and `ner_tags`."""
    return re.sub(r"[\W_]+", "", name.lower())


def split_named(name: str) -> str | None:
    """Which of "train", "dev" and "test" a name such as `en_partut-ud-dev.conllu` speaks of."""
    return next(
        (_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS), None
    )
