"""A batch on the engine: the probability of a choice, and the work that a row takes."""

from contextlib import contextmanager

import numpy as np
import pytest
from support.fake_engine import HEADER, model_that_writes

from oam import run_batch
from oam.engine.llama.runner import LlamaRunner


def one_field(node):
    return {"properties": {"k": node}, "required": ["k"], "additionalProperties": False}


@contextmanager
def model_with_odds(odds):
    """`odds` are the probabilities of whole answers. A byte is a token, unless `|` parts them."""

    def wishes(words):
        def logits(tokens, width):
            written = b"".join(words.pieces[token] for token in tokens).rpartition(HEADER)[2]
            chances = np.full(width, 1e-9)
            for answer, chance in odds.items():
                path = [t for part in answer.split("|") for t in words.encode_text(part)]
                for length, token in enumerate(path):
                    if b"".join(words.pieces[t] for t in path[:length]) == written:
                        chances[token] += chance
            return np.log(chances).astype(np.float32)

        return logits

    with model_that_writes(wishes=wishes) as model:
        yield model


@pytest.mark.parametrize(
    ("node", "odds", "value", "probability"),
    [
        ({"enum": ["up", "down"]}, {'"up"': 0.3, '"down"': 0.7}, "down", 0.7),
        ({"enum": ["up", "down"]}, {'"up"': 0.1, '"down"': 0.3, '"else"': 0.6}, "down", 0.75),
        ({"enum": ["ab", "ac", "d"]}, {'"ab"': 0.5, '"ac"': 0.2, '"d"': 0.3}, "ab", 0.5),
        ({"enum": ["gap", "gate"]}, {'"gap"': 0.6, '"gate"': 0.4}, "gap", 0.6),
        ({"enum": ["gate", "x"]}, {'"g|ate"': 0.3, '"gate"': 0.5, '"x"': 0.2}, "gate", 0.8),
        ({"enum": ["ä", "ö"]}, {'"ä"': 0.2, '"ö"': 0.8}, "ö", 0.8),
        ({"enum": [1, 10]}, {"1": 0.6, "10": 0.4}, 1, 0.6),
        ({"type": "boolean"}, {"true": 0.1, "false": 0.9}, False, 0.9),
        ({"enum": ["up", None]}, {'"up"': 0.35, "null": 0.65}, None, 0.65),
        ({"enum": ["up", 1]}, {'"up"': 0.55, "1": 0.45}, "up", 0.55),
    ],
)
def test_a_choice_has_its_probability_among_the_options(node, odds, value, probability):
    with model_with_odds({f'{{"k": {text}}}': chance for text, chance in odds.items()}) as model:
        (row,) = run_batch([{"text": "x"}], "{text}", schema=one_field(node), model=model).rows
    assert row == {"text": "x", "k": value, "k_probability": probability, "error": None}


def test_each_choice_has_a_column_and_other_fields_have_none():
    properties = {"a": {"type": "boolean"}, "note": {"type": "string"}, "b": {"enum": ["x", "y"]}}
    start = '{"a": true, "note": "é \\"b\\": \\"y\\"", "b": '
    odds = {start + '"x"}': 0.6, start + '"y"}': 0.2, '{"a": false': 0.2}
    schema = {"properties": properties, "required": [*properties]}
    with model_with_odds(odds) as model:
        (row,) = run_batch([{"t": "x"}], "{t}", schema=schema, model=model).rows
    assert [*row] == ["t", "a", "a_probability", "note", "b", "b_probability", "error"]
    assert (row["a_probability"], row["b_probability"]) == (0.8, 0.75)


def test_a_model_that_wanted_no_option_is_not_sure():
    odds = {f'"{letter}"': 1 / 25 for letter in "ABCDEFGHIJKLMNOPQRSTUVWXY"}
    with model_with_odds(odds) as model:
        (row,) = run_batch([{"t": "x"}], "{t}", schema={"enum": [*"abcd"]}, model=model).rows
    assert row["answer_probability"] == 0.25


def test_a_cut_off_answer_is_kept_and_marked():
    with model_that_writes("abcdef") as model:
        result = run_batch([{"t": "x"}], "{t}", model=model, max_tokens=3, temperature=0)
    assert (result.failed, result.rows[0]["answer"]) == (1, "abc")
    assert "cut off" in result.rows[0]["error"]


@pytest.mark.parametrize("probabilities", [True, False])
def test_the_instructions_are_read_once_and_a_choice_takes_few_passes(
    smol, monkeypatch, probabilities
):
    passes, decode = [], LlamaRunner.decode
    monkeypatch.setattr(
        LlamaRunner,
        "decode",
        lambda runner, spans, **how: passes.append(spans) or decode(runner, spans, **how),
    )
    instructions = f"{probabilities}. " + "You sort the tickets of a shop. " * 8
    rows = [{"text": f"Parcel {number} is late."} for number in range(16)]
    result = run_batch(
        rows,
        "{text}",
        schema=one_field({"enum": ["money", "shipping"]}),
        instructions=instructions,
        model=smol,
        probabilities=probabilities,
    )
    spans = [span for spans in passes for span in spans]
    assert result.answered == len(rows)
    assert sum(span.start <= 40 < span.start + len(span.tokens) for span in spans) == 1
    assert sum(any(span.rows for span in spans) for spans in passes) <= 2 * len(rows)
    if probabilities:
        assert all(0 < row["k_probability"] <= 1 for row in result.rows)
    # Even if no pass were shared.
    assert sum(bool(span.rows) for span in spans) <= 2 * len(rows)
