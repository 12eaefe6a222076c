"""Only the verb tells whether Taipei is the destination or the origin, so a tagger needs memory.

From Hung-yi Lee's lecture on recurrent networks.
"""

import numpy as np

from recurra import AdamW, Recurrent, cell, softmax, tanh

WORDS = ["arrive", "leave", "Taipei", "on", "November", "2nd"]
TAGS = ["other", "destination", "origin", "time"]
VERB_FIRST = {
    "arrive Taipei on November 2nd": "other destination other time time",
    "leave Taipei on November 2nd": "other origin other time time",
}
VERB_LAST = {
    "Taipei on November 2nd arrive": "destination other time time other",
    "Taipei on November 2nd leave": "origin other time time other",
}


@cell
def forgetful(p, x):
    return dict(out=p.linear("scores", tanh(p.linear("h", x)), size=len(TAGS)))


@cell
def remembering(p, x, h):
    h = tanh(p.linear("h", x, h))
    return dict(h=h, out=p.linear("scores", h, size=len(TAGS)))


def one_hot(lines, names):
    return np.eye(len(names))[[[names.index(name) for name in line.split()] for line in lines]]


def run(step, corpus, bidirectional=False):
    """Train on the corpus's two sentences; for each, the probability of Taipei's right tag."""
    x, wanted = one_hot(corpus, WORDS), one_hot(corpus.values(), TAGS)
    layer = Recurrent(step, len(WORDS), 8, bidirectional=bidirectional)
    optimiser, directions = AdamW(layer, lr=0.02), 1 + bidirectional
    for _ in range(300):
        y, _, backward = layer.forward(x)
        probabilities = softmax(sum(np.split(y, directions, axis=-1)))
        # The gradient of the cross-entropy, summed over the words, for each direction's scores.
        optimiser.step(backward(np.tile(probabilities - wanted, directions)))
    return (probabilities * wanted).sum(axis=-1)[x[..., WORDS.index("Taipei")] == 1]


if __name__ == "__main__":
    print("The probability of Taipei's right tag, with 'arrive' and with 'leave':")
    for name, arguments in {
        "no memory, verb first": (forgetful, VERB_FIRST),
        "one way, verb first": (remembering, VERB_FIRST),
        "one way, verb last": (remembering, VERB_LAST),
        "both ways, verb last": (remembering, VERB_LAST, True),
    }.items():
        print(f"  {name:24}", *(f"{probability:.2f}" for probability in run(*arguments)))
