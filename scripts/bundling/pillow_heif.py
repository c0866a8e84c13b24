"""Takes the place of pillow-heif, whose wheels hold an encoder under the GPL."""

import PIL.Image


def register_heif_opener() -> None:
    """Pillow must know the format's name, but takes no file for one."""
    PIL.Image.register_open("HEIF", PIL.Image.Image, accept=lambda _: False)
