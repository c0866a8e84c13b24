"""`-f`, `--image` and piped files."""

import pytest
from pillow_heif import register_heif_opener
from support.pictures import lettered, pdf, png
from support.upstream import saying, upstream_server

ECHO = [{"template": "{prompt}"}]
LLAMA = {"/v1/models": {"data": [{"id": "tiny", "owned_by": "llamacpp"}]}}
BLIND = LLAMA | {"/props": {"modalities": {"vision": False}}}


@pytest.fixture
def blind(oam):
    """`oam respond` on a model that repeats its prompt, and cannot see."""
    with upstream_server(lambda body: saying(body["messages"][-1]["content"]), BLIND) as server:
        yield lambda *flags, **options: oam("respond", "--model", server.url, *flags, **options)


def test_files_come_first_under_their_names(oam):
    oam.write("née.txt", "Line 1\r\nLine 2\r\n".encode("utf-16"))
    oam.write("some bills/bill.bin", pdf(["Total: 12 €", "Due Friday"], [], ["Grüße"]))
    files = "-f", "née.txt", "-f", "some bills/bill.bin"
    run = oam("respond", *files, "Sum up:", stdin="Piped\n", script=ECHO)
    pages = "=== some bills/bill.bin (pdf) ===\nTotal: 12 €\nDue Friday\n\nGrüße"
    text = "=== née.txt ===\nLine 1\nLine 2"
    assert run.stdout == f"{text}\n\n{pages}\n=== end of files ===\n\nSum up:\n\nPiped\n"


def test_a_piped_pdf_is_told_by_its_content(oam):
    assert "(pdf) ===\nHello\n" in oam("respond", stdin=pdf(["Hello"]), script=ECHO).stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04\0\0\xff", "binary data"),
        ("Grüße".encode("latin-1"), "convert the text to UTF-8"),
        (b"%PDF-1.7 and no more", "the PDF is damaged"),
        (pdf([]), "no text was found"),
        (png(size=(999, 999))[:200], "the image is damaged"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_exits_2(oam, data, cause):
    oam.write("it", data)
    run = oam("respond", "-f", "it", "Well?", script=ECHO)
    assert (run.exit_code, run.stderr[:11], cause in run.stderr) == (2, "Error: it: ", True)


def test_a_model_that_sees_gets_the_image_itself(oam):
    register_heif_opener()
    oam.write("photo.heic", lettered("Hello", kind="HEIF"))
    oam.write("photo.png", png())
    with upstream_server(lambda body: saying("Seen.")) as server:
        run = oam(
            "respond", "--model", server.url, "-f", "photo.heic", "--image", "photo.png", "Hi"
        )
    assert (run.stdout, run.stderr) == ("Seen.\n", "")
    assert str(server.bodies[0]).count("data:image/jpeg") == 2


def test_a_blind_model_gets_the_text_by_ocr_and_the_user_is_told(oam, blind):
    oam.write("sign.png", lettered("Ferry closed", "Back on Monday"))
    oam.write("scan.pdf", lettered("Invoice 4711", kind="PDF"))
    run = blind("-f", "scan.pdf", "--image", "sign.png", "When?")
    assert run.stdout == (
        "=== scan.pdf (pdf) ===\nInvoice 4711\n\n"
        "=== sign.png (image) ===\ntext in image:\nFerry closed\nBack on Monday\n"
        "=== end of files ===\n\nWhen?\n"
    )
    assert [line.endswith("read by OCR") for line in run.stderr.splitlines()] == [True, True]


def test_ocr_keeps_no_id_of_the_machine_and_no_reports_to_send(oam, blind, tmp_path):
    oam.write("sign.png", lettered("Ferry closed"))
    (home := tmp_path / "home").mkdir()
    folders = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert "Ferry closed" in blind("--image", "sign.png", "When?", env=folders).stdout
    assert [*home.rglob("*onnxruntime*")] == []


def test_an_image_is_never_dropped_in_silence(oam, blind):
    oam.write("red.png", png())
    run = blind("--image", "red.png", "Colour?")
    assert (run.exit_code, "no text was found" in run.stderr) == (2, True)
    oam.write("hiding/sitecustomize.py", "import sys; sys.modules['rapidocr'] = None")
    run = blind("--image", "red.png", "Colour?", env={"PYTHONPATH": "hiding"})
    assert (run.exit_code, "`ocr` extra" in run.stderr) == (2, True)
