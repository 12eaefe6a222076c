"""`recurra demo`."""

_SENTENCES = ["arrive Taipei on November 2nd", "leave Taipei on November 2nd"]


def demo() -> None:
    """Train on a small synthetic corpus, and tag two sentences."""
    from recurra import Tagger
    from recurra.cli.display import marked, say, training_progress
    from recurra.text.synthetic import travel_corpus

    examples = travel_corpus(600)
    say(f"Training a bidirectional LSTM on {len(examples)} synthetic travel requests, such as:")
    say(*(marked(example, "  ") for example in examples[:3]), "")
    with training_progress() as progress:
        tagger = Tagger(epochs=12).fit(examples, dev=travel_corpus(100, seed=1), progress=progress)
    say("", "The same city gets another label, because the network remembers the word before it:")
    say(*(marked(example, "  ") for example in tagger.tag(_SENTENCES)))
    say(
        "",
        "Now with your own labelled sentences (columns, CSV, JSON, Rasa YAML or a seq.in folder):",
        "  recurra train YOUR_FILE -o model.recurra",
        "  recurra eval model.recurra YOUR_TEST_FILE",
        '  echo "leave Taipei on Friday" | recurra tag model.recurra',
    )
