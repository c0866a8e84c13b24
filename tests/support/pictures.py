"""Small images for tests."""

import base64
import io

from PIL import Image


def png(colour="red", size=(40, 20)):
    output = io.BytesIO()
    Image.new("RGB", size, colour).save(output, "PNG")
    return output.getvalue()


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def described(data):
    """The format and size of an image's bytes, or of its data: URL."""
    data = base64.b64decode(data.partition(",")[2]) if isinstance(data, str) else data
    with Image.open(io.BytesIO(data)) as picture:
        return picture.format, picture.size
