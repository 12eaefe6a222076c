"""A tagger's part of the model file."""

import numpy as np

from recurra.errors import InputError
from recurra.estimators.model_file import Contents
from recurra.estimators.tagger.building import has_tag_head
from recurra.estimators.tagger.calibration import Calibration
from recurra.estimators.tagger.features import CASES, Vocabulary
from recurra.estimators.tagger.labels import Labels
from recurra.estimators.tagger.model import Model
from recurra.estimators.tagger.network import Network
from recurra.nn.crf import CRF
from recurra.nn.embedding import Embedding
from recurra.nn.recurrent import Recurrent
from recurra.text.tokens import Tokenizer


def store(model: Model, contents: Contents) -> None:
    network, vocabulary = model.network, model.vocabulary
    contents.data |= {
        "tokenizer": model.tokenizer.to_dict(),
        "features": vocabulary.names,
        "pair_count": len(vocabulary.pairs),
        "tags": model.labels.tags,
        "intents": model.labels.intents,
    }
    contents.arrays |= {
        "pairs": vocabulary.pairs,
        "embedding": network.embedding.table.value,
        "transitions": network.crf.parameter.value,
        "calibration": np.array([model.entity_calibration, model.intent_calibration], np.float64),
    }
    for name, head in (("tag_head", network.tag_head), ("intent_head", network.intent_head)):
        if head:
            contents.put_linear(name, head)


def restore(contents: Contents, layer: Recurrent) -> Model:
    """Every size and index that reaches a kernel is checked against the others."""
    pairs = contents.array("pairs", (contents.value("pair_count", int), 2), np.int32)
    vocabulary = Vocabulary(contents.names("features"), pairs)
    if "case" in vocabulary.kinds and not all("case=" + case in vocabulary.rows for case in CASES):
        raise InputError("its features lack one of the cases")
    labels = Labels(contents.names("tags"), contents.names("intents"))
    tags, intents, width = len(labels.tags), len(labels.intents), layer.output_size
    tag_head = contents.linear("tag_head", width, tags) if has_tag_head(layer, labels) else None
    if tag_head is None and width != tags * layer.architecture.directions:
        raise InputError(f"its layer does not give a score for each of the {tags} tags")
    network = Network(
        Embedding(contents.array("embedding", (len(vocabulary), layer.input_size))),
        layer,
        tag_head,
        contents.linear("intent_head", width, intents + 1) if intents else None,
        CRF(labels.inside),
    )
    network.crf.parameter.value[...] = contents.array("transitions", (tags + 2, tags))
    calibrations = [Calibration(*row) for row in contents.array("calibration", (2, 2), np.float64).tolist()]
    tokenizer = Tokenizer.from_dict(contents.value("tokenizer", dict))
    return Model(tokenizer, vocabulary, labels, network, *calibrations)
