"""The page, in headless Chromium."""

import numpy as np
import pytest

import recurra
from recurra import cell, tanh

TEXTS = ["I want to arrive Taipei on November 2nd", "I want to leave Taipei on November 2nd"]
HOSTILE = [
    "<script>alert(1)</script>",
    "<b>bold</b>",
    '<a href="x">link</a>',
    "<img/src=x>",
    "&lt;i&gt;",
    "%{z}{{7*7}}",
    "<!--",
]


@pytest.fixture
def show(visit, tmp_path):
    def drawn(model, *inputs):
        recurra.inspect(model, *inputs).save(tmp_path / "report.html")
        page = visit(tmp_path / "report.html")
        page.wait_for_selector("body.drawn", timeout=120_000)
        return page

    return drawn


def heat(page, selector):
    """[time, units], as drawn."""
    return np.array(page.eval_on_selector(selector, "plot => plot.data[0].z.map(row => [...row])")).T


def choose(page, group, option):
    page.get_by_role("group", name=group).get_by_label(option, exact=True).check()
    page.wait_for_selector("body.drawn")


def point(page, selector, across, down=0.5):
    box = page.locator(f"{selector} .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])


def hover(page, selector, across, down=0.5):
    """The lines of the label that appears at these shares of the chart's width and height."""
    point(page, selector, across, down)
    lines = page.locator(f"{selector} .hovertext .line")
    lines.first.wait_for(state="attached")
    return lines.all_text_contents()


def ticks(page, selector, axis="x"):
    return page.locator(selector).first.locator(f".{axis}tick text").all_text_contents()


def test_two_texts_part_at_the_verb_and_the_controls_work(show, tagger):
    page, trace = show(tagger, *TEXTS), tagger.trace(TEXTS)
    entity = tagger.tag(TEXTS)[1].entities[0]
    assert page.locator("mark").nth(2).text_content() == f"Taipeiorigin {entity.score:.2f}"
    assert ticks(page, "#difference")[2:5] == ["to", "arrive / leave", "Taipei"]
    losses = page.eval_on_selector(".curve", "plot => plot.data[0].y")
    assert losses == [epoch.loss for epoch in tagger.history_.epochs]

    choose(page, "Layer", "0")
    parted = np.abs(heat(page, "#difference")).max(axis=1)
    assert not parted[:3].any()
    assert parted[3:5].min() > 0.1

    choose(page, "Units", "by number")
    choose(page, "Value", "f")
    choose(page, "Direction", "backward")
    gate = trace.of("f", layer=0, direction=1)[0]
    np.testing.assert_allclose(heat(page, ".map"), gate, atol=1e-5)
    assert "f is the forget gate" in page.text_content("#meaning")
    where, value = hover(page, ".map", 4.5 / 8, 2.5 / 24)
    assert where == "Taipei (word 4)"
    assert float(value.removeprefix("unit 2: ")) == pytest.approx(gate[4, 2], rel=1e-3)

    flow = tagger.layer_.gradient_flow(tagger.embed(TEXTS[0].split())[None], step=0)
    curves = page.eval_on_selector(".distance", "plot => plot.data.map(curve => curve.y)")
    np.testing.assert_allclose(curves[0], flow.x[0], rtol=1e-5)
    np.testing.assert_allclose(curves[2], flow.state["c"][1, 0], rtol=1e-5)
    assert page.eval_on_selector(".distance", "plot => plot.layout.yaxis.type") == "log"


def test_markup_and_chinese_stay_text(show, monkeypatch):
    tokens, label = [*HOSTILE, "台北"], "<script>地</script>"
    tags = ["O"] * len(HOSTILE) + [f"B-{label}"]
    tagger = recurra.Tagger(hidden_size=16, epochs=40, lr=0.02)
    tagger.fit([(tokens, tags, "<i>订票</i>"), (tokens[:2], tags[:2], "other")] * 4)
    # The tokeniser would cut the markup into harmless pieces.
    whole = recurra.Example.from_tokens(tokens)
    monkeypatch.setattr(tagger.model_, "tokenizer", lambda text: (whole.tokens, whole.offsets))
    page = show(tagger, whole.text, whole.text)

    assert page.text_content(".text").startswith(" ".join(HOSTILE))
    assert page.locator("mark bdi").all_text_contents()[:2] == ["台北", label]
    assert page.text_content(".prediction").startswith("→ <i>订票</i>")
    shown = [token if len(token) <= 24 else token[:23] + "…" for token in tokens]
    assert ticks(page, ".map") == ticks(page, "#difference") == ticks(page, ".influence") == shown
    assert ticks(page, ".influence", "y")[-2:] == [f"台北 → B-{label}", "intent → <i>订票</i>"]
    for step, token in enumerate(tokens):
        page.mouse.move(0, 0)
        page.wait_for_selector(".hovertext", state="detached")
        assert hover(page, ".map", (step + 0.5) / len(tokens))[0] == f"{token} (word {step})"
    result, source = hover(page, ".influence", 1.5 / 8, 7.5 / 9)
    assert (result, source.partition(":")[0]) == (f"台北 → B-{label}", "from <b>bold</b> (word 1)")
    assert page.locator("script").count() == 3
    assert page.locator("body :is(b, i, img, .plot .xtick a)").count() == 0


def test_two_thousand_words_are_drawn_and_zooming_shows_them(show, tagger):
    words = TEXTS[0].split() * 250
    page = show(tagger, " ".join(words))
    assert page.eval_on_selector(".map", "plot => [plot.data[0].z.length, plot.data[0].z[0].length]") == [
        24,
        2000,
    ]
    assert ticks(page, ".map")[:2] == ["0", "500"]
    point(page, ".map", 0.5)
    page.mouse.down()
    point(page, ".map", 0.52)
    page.mouse.up()
    page.locator(".map .xtick", has_text="Taipei").first.wait_for()
    assert set(ticks(page, ".map")) == set(words)


def test_the_distance_chart_ends_where_the_gradient_does(show):
    layer = recurra.Recurrent("elman", 1, 1, activation="linear")
    layer.set_weights({"layer0.forward.h.x": [[1]], "layer0.forward.h.h": [[0.5]]})
    page = show(layer, np.ones(2000))
    # The smallest normal float32 is 0.5 ** 126.
    assert 120 < page.evaluate("document.querySelector('.distance').layout.xaxis.range[1]") < 140


def test_a_classifier_in_a_notebook_frame(visit, tmp_path):
    x = np.random.default_rng(0).standard_normal((20, 12, 3))
    model = recurra.SequenceClassifier("gru", 8, epochs=3).fit(x, ["<u>up</u>", "<u>down</u>"] * 10)
    (tmp_path / "notebook.html").write_text(recurra.inspect(model, x[0], x[1, :7])._repr_html_(), "utf-8-sig")
    frame = visit(tmp_path / "notebook.html").frames[1]
    frame.wait_for_selector("body.drawn", timeout=120_000)
    label = model.predict(x[:1])[0]
    assert frame.text_content(".prediction") == f"→ {label} {model.predict_proba(x[:1]).max():.2f}"
    assert ticks(frame, ".influence", "y") == [label]
    assert heat(frame, "#difference").shape == (7, 8)
    assert "but not overfitting" in frame.text_content(".finding")


@cell
def runaway(p, x, h):
    return {"h": 2 * h + tanh(p.linear("h", x)), "<b>gate</b>": tanh(h)}


def test_a_users_cell_that_overflows_still_gets_its_page(show):
    page = show(recurra.Recurrent(runaway, 1, 3), np.ones(200))
    assert "Gradients explode" in page.text_content("[data-kind=exploding]")
    assert page.locator("#training").count() == 0
    choose(page, "Value", "<b>gate</b>")
    assert np.abs(heat(page, ".map")[-1]).tolist() == [1, 1, 1]
