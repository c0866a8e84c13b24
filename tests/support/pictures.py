"""Small images for tests."""

import base64
import io

from PIL import Image, ImageDraw


def png(colour="red", size=(40, 20)):
    output = io.BytesIO()
    Image.new("RGB", size, colour).save(output, "PNG")
    return output.getvalue()


def lettered(*lines, kind="PNG", size=(900, 300), **options):
    picture, output = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(picture).text(
        (40, 40), "\n".join(lines), "black", font_size=size[0] // 20, spacing=20
    )
    picture.save(output, kind, **options)
    return output.getvalue()


def pdf(*pages):
    """Each page is a list of lines."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for lines in pages:
        text = "BT /F 11 Tf 50 800 Td 14 TL " + "".join(f"({line})' " for line in lines) + "ET"
        contents = f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{contents}>>")
        objects.append(f"<</Length {len(text)}>>stream\n{text}\nendstream")
    document, places = "%PDF-1.4\n", []
    for number, body in enumerate(objects, 1):
        places.append(f"{len(document):010} 00000 n \n")
        document += f"{number} 0 obj\n{body}\nendobj\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(places)}"
    ending = f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(document)}\n%%EOF"
    return (document + table + ending).encode("cp1252")


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def described(data):
    """The format and size of an image's bytes, or of its data: URL."""
    data = base64.b64decode(data.partition(",")[2]) if isinstance(data, str) else data
    with Image.open(io.BytesIO(data)) as picture:
        return picture.format, picture.size
