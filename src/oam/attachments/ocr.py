"""Reads the text in an image. Needs the `ocr` extra, whose package holds its own models."""

import functools
import os
from importlib.util import find_spec
from typing import Any

from oam.core.images import Image


def is_installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


def recognized(image: Image) -> str:
    """What stands side by side, as in a table, stays on one line."""
    found = _engine()(image.jpeg)
    rows: list[list[tuple[float, str]]] = []
    bottom = 0.0
    boxes = zip(found.boxes, found.txts, strict=True) if found.txts else ()
    for corners, text in sorted(boxes, key=lambda box: box[0][:, 1].mean()):
        if not rows or corners[:, 1].mean() > bottom:
            rows.append([])
            bottom = corners[:, 1].max()
        rows[-1].append((corners[:, 0].min(), text))
    return "\n".join("  ".join(text for _, text in sorted(row)) for row in rows)


@functools.cache
def _engine() -> Any:
    # Otherwise ONNX Runtime makes an id for this machine, and reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "critical"})
