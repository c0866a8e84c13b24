"""A text's words, in any script."""

import re
import unicodedata

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD_CATEGORIES = "LMN"  # letters, the marks on them, and numbers
_UNSPACED = re.compile(r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+)")
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words."""


def terms(text: str) -> list[str]:
    """In lower case, and each once. Where words are not set apart, each pair of characters."""
    text = _CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", text)).lower()
    breaks = {ord(c): " " for c in set(text) if unicodedata.category(c)[0] not in _WORD_CATEGORIES}
    found = []
    for piece in _UNSPACED.split(text.translate(breaks)):
        if _UNSPACED.match(piece):
            found += [piece[start : start + 2] for start in range(max(len(piece) - 1, 1))]
        else:
            found += piece.split()
    return [*dict.fromkeys(found)]
