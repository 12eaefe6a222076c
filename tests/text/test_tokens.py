import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recurra.text.synthetic import travel_corpus
from recurra.text.tokens import Tokenizer, tokenize

FAMILY = "👨\u200d👩\u200d👧"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Play U2's latest.", "Play U2 's latest ."),
        ("go  to\tOslo", "go to Oslo"),
        ("go \u200c to\u200bOslo", "go to Oslo"),
        ("我想在11月2日到达台北", "我 想 在 11 月 2 日 到 达 台 北"),
        ("東京タワーへiPhone15で。", "東 京 タ ワ ー へ iPhone15 で 。"),
        ("cafe\u0301 नमस्ते می\u200cخواهم 서울에서", "cafe\u0301 नमस्ते می\u200cخواهم 서울에서"),
        (f"hi{FAMILY}🇳🇴🇹🇼👍🏽1\ufe0f\u20e3", f"hi {FAMILY} 🇳🇴 🇹🇼 👍🏽 1\ufe0f\u20e3"),
        ("Oslo-Lima, 7:30, $1,000.50!", "Oslo - Lima , 7:30 , $ 1,000.50 !"),
        ("(@ann: a.b@c.org, https://x.y/z?a=1).", "( @ann : a.b@c.org , https://x.y/z?a=1 ) ."),
        ("  ", ""),
    ],
)
def test_the_default_cuts(text, tokens):
    assert tokenize(text)[0] == tokens.split()


@pytest.mark.parametrize(
    ("corpus", "text", "tokens"),
    [
        ("what s new", "Play U2's latest.", "Play U2 s latest"),
        ("what's new in st. louis", "Play U2’s latest in St. Paul?", "Play U2’s latest in St. Paul"),
        ("what 's new ?", "Play U2's (latest). At 3.5？", "Play U2 's ( latest ) At 3.5 ？"),
        ("what 's new .", "Play U2's latest.", "Play U2 's latest ."),
        ("what ' s new .", "Play U2's latest.", "Play U2 ' s latest ."),
        ("we do n't , he 's .", "I can't, DON'T.", "I ca n't , DO N'T ."),
        ("l' eau .", "L'homme.", "L' homme ."),
        ("top-rated at 7:30", "lo-fi, at 8:15", "lo-fi at 8:15"),
        ("top - rated at 7 : 30 .", "lo-fi at 8:15", "lo - fi at 8 : 15"),
        ("it. it . it . ...", "it. so...", "it . so ..."),
        ("set it to five", "set it to -5!", "set it to - 5"),
        ("听 t f b o y s 的 歌", "听 U2的歌。", "听 U 2 的 歌"),
        ("我 到达 台北 。", "到达台北了", "到达 台北 了"),
    ],
)
def test_fitting_follows_the_corpus(corpus, text, tokens):
    fitted = Tokenizer.fit([corpus.split()])
    stored = Tokenizer.from_dict(json.loads(json.dumps(fitted.to_dict())))
    assert fitted(text)[0] == stored(text)[0] == tokens.split()


TEXT = st.text(st.sampled_from("ant'’.-:@7 \n İß台\u200c\u0301🙂\0") | st.characters(), max_size=30)


@given(TEXT, st.lists(st.lists(TEXT.filter(bool) | st.just("n't"), max_size=4), max_size=3))
def test_offsets_are_ordered_and_lose_no_letter(text, corpus):
    for tokenizer in (tokenize, Tokenizer.fit(corpus)):
        tokens, offsets = tokenizer(text)
        assert tokens == [text[start:end] for start, end in offsets]
        assert all(tokens)
        edges = [edge for span in offsets for edge in span]
        assert edges == sorted(edges)
        assert list(filter(str.isalnum, "".join(tokens))) == list(filter(str.isalnum, text))


@pytest.mark.parametrize("unit", ["a.", "a@", "é'", "\u0301", "www.", "🇳"])
def test_long_runs_without_spaces_finish(unit):
    text = unit * 30_000
    assert "".join(tokenize(text)[0]) == text


def test_the_synthetic_corpus_is_seeded_and_needs_context():
    corpus = travel_corpus(500, seed=1)
    assert corpus == travel_corpus(500, seed=1) != travel_corpus(500, seed=2)
    after = {(e.tokens[i - 1], tag) for e in corpus for i, tag in enumerate(e.tags) if i}
    assert {tag for word, tag in after if word == "leave"} == {"B-origin"}
    assert {tag for word, tag in after if word == "arrive"} == {"B-destination", "O"}
