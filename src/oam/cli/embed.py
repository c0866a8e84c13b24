"""`oam embed`."""

import sys
from collections.abc import Sequence

import click

from oam.cli import flags
from oam.cli.console.terminal import is_terminal, note, write
from oam.cli.exit_codes import HELP
from oam.core.errors import OamError

_TEXTS_AT_ONCE = 256

Input = tuple[dict[str, str], str]
"""What names it in the output, and its text."""


@click.command(epilog=HELP)
@click.argument("text", nargs=-1)
@flags.file_option(
    "-f", "--file", multiple=True, help="Embed a file, or each in a folder or pattern. Repeatable."
)
@click.option("--lines", is_flag=True, help="Embed each line by itself.")
@click.option("--truncate", is_flag=True, help="Of a long text, embed only the start.")
@click.option(
    "-m",
    "--model",
    metavar="NAME",
    help="An embedding model: sentence-transformers/all-MiniLM-L6-v2 by default."
    " Also OAM_EMBED_MODEL.",
)
def embed(
    text: tuple[str, ...], file: tuple[str, ...], lines: bool, truncate: bool, model: str | None
) -> None:
    """Turn texts into vectors, and print one JSON line for each.

    Each argument is one text. With neither arguments nor files, standard input is.
    """
    from oam.core.json import dumps
    from oam.core.notices import redirected
    from oam.core.words import first_few
    from oam.models.encoders.embedder import Embedder

    with redirected(lambda notice: note(f"Note: {notice}")):
        inputs = _inputs(text, file)
    if lines:
        inputs = [line for source, whole in inputs for line in _lines(source, whole)]
    overlong: list[str] = []
    with Embedder.open(model) as embedder:
        for start in range(0, len(inputs), _TEXTS_AT_ONCE):
            group = inputs[start : start + _TEXTS_AT_ONCE]
            found = embedder.embed([text for _, text in group], truncate=truncate)
            overlong += [str(start + index) for index in found.overlong]
            for index, ((source, _), vector) in enumerate(zip(group, found.vectors, strict=True)):
                digits = [float(str(number)) for number in vector]  # as few as a float32 needs
                write(dumps({"index": start + index, **source, "embedding": digits}))
    if overlong:
        outcome = "only the start was read" if truncate else "the vector is the mean of the pieces'"
        note(
            f"Note: the model reads {embedder.max_tokens} tokens at once; for the longer text(s)"
            f" at index {first_few(overlong)}, {outcome}"
        )


def _inputs(texts: Sequence[str], paths: Sequence[str]) -> list[Input]:
    from oam.attachments.collection import contents_of, read_attachments
    from oam.cli.talking.stray_paths import check_stray_paths
    from oam.core.files import STDIN, read_text
    from oam.core.json import well_formed
    from oam.core.notices import tell

    if not (texts or paths):
        piped = "" if is_terminal(sys.stdin) else read_text(STDIN)
        if not piped.strip():
            raise OamError("usage", "there is no text; give it as arguments, by -f or in a pipe")
        texts = [piped.removesuffix("\n")]
    attachments, notices = read_attachments(paths)
    for notice in [*check_stray_paths(texts, has_files=bool(paths)), *notices]:
        tell(notice)
    files = contents_of(attachments, sees_images=False, window=None)
    inputs = [({"text": well_formed(text)}, text) for text in texts]
    return inputs + [({"file": well_formed(file.name)}, file.text) for file in files]


def _lines(source: dict[str, str], text: str) -> list[Input]:
    """Blank ones too, so that the output's lines stay beside the input's."""
    from oam.core.json import well_formed

    lines = well_formed(text).removesuffix("\n").split("\n")
    return [(source | {"text": line}, line) for line in lines]
