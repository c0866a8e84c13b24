"""An image in a prompt."""

import base64
import binascii
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from oam.core.errors import OamError
from oam.core.files import read_bytes

if TYPE_CHECKING:
    import PIL.Image

MAX_IMAGES = 100
"""In one prompt, and in one HTTP request."""
MAX_PIXELS = 100_000_000
MAX_SIDE = 2048
"""Models see at most this much, so a larger image is scaled down before it is passed on."""
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
_JPEG_QUALITY = 92
_DATA_URL = "data:image/jpeg;base64,"


class NotAnImage(ValueError):
    """As opposed to a damaged one."""


class Image(Struct, frozen=True):
    """Always an upright JPEG without metadata: all back ends and Apple's transcripts take that."""

    jpeg: bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> Image:
        """Raises `ValueError` with the reason."""
        with _opened(data) as original:
            return cls.from_picture(original)

    @classmethod
    def from_picture(cls, original: PIL.Image.Image) -> Image:
        import PIL.Image
        import PIL.ImageOps

        if original.mode.startswith("I;16"):  # a plain conversion would clip it to white
            original = original.point(lambda value: value / 256).convert("L")
        original.thumbnail((MAX_SIDE, MAX_SIDE), reducing_gap=1)
        picture = PIL.ImageOps.exif_transpose(original).convert("RGBA")
        white = PIL.Image.new("RGBA", picture.size, "white")
        output = io.BytesIO()
        flat = PIL.Image.alpha_composite(white, picture).convert("RGB")
        flat.save(output, "JPEG", quality=_JPEG_QUALITY)
        return cls(output.getvalue())

    @classmethod
    def from_url(cls, url: str) -> Image:
        """Reads a `data:` URL. Raises `ValueError` with the reason."""
        kind, _, encoded = url.partition(",")
        if not (kind.startswith("data:") and kind.endswith(";base64")):
            raise ValueError("it is not a base64 data: URL")
        try:
            return cls.from_bytes(base64.b64decode(encoded))
        except binascii.Error:
            raise ValueError("its base64 is broken") from None

    @property
    def url(self) -> str:
        return _DATA_URL + base64.b64encode(self.jpeg).decode()


def check_count(images: int) -> None:
    if images > MAX_IMAGES:
        raise OamError("invalid_request", f"there are more than {MAX_IMAGES} images")


def read_image(source: str | os.PathLike[str] | bytes | Image) -> Image:
    """From a file, or from its bytes."""
    if isinstance(source, Image):
        return source
    name = "the image" if isinstance(source, bytes) else os.fspath(source)
    try:
        return Image.from_bytes(source if isinstance(source, bytes) else read_bytes(name))
    except ValueError as error:
        raise OamError("invalid_input", f"{name}: {error}") from None


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
    import PIL.Image
    from pillow_heif import register_heif_opener

    register_heif_opener()
    PIL.Image.MAX_IMAGE_PIXELS = None  # its own limit only warns; ours is below
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS // 10**6} million pixels")
            yield picture
    except PIL.UnidentifiedImageError:
        raise NotAnImage(f"it is not an image in one of {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(f"the image is damaged: {error}") from None
