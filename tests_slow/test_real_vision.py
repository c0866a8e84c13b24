"""A real vision model, through llama.cpp's mtmd."""

import pytest
from support.pictures import lettered, png
from support.vision import real_vision_model


@pytest.mark.parametrize(
    ("image", "question", "word"),
    [
        (png("red", (300, 300)), "What colour is this image?", "red"),
        (png("blue", (300, 300)), "What colour is this image?", "blue"),
        (lettered("FERRY", size=(500, 140)), "What is the word in the image?", "ferry"),
    ],
    ids=["red", "blue", "word"],
)
def test_it_says_what_it_sees(oam, image, question, word):
    oam.write("it.png", image)
    flags = "--model", real_vision_model(), "-g", "--max-tokens", "30", "--image", "it.png"
    run = oam("respond", *flags, question)
    assert word in run.stdout.lower()
    assert "OCR" not in run.stderr
