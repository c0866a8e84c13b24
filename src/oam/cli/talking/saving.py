"""Where a run's conversation goes after each turn or pause."""

from contextlib import suppress
from pathlib import Path

from oam.cli.talking.paused_files import is_temporary, new_temporary
from oam.cli.talking.session_flags import SessionFlags
from oam.cli.talking.transcript_files import TranscriptFiles
from oam.core.errors import OamError
from oam.core.files import STDIN
from oam.core.json import JSONObject
from oam.core.notices import tell
from oam.wire.conversation import check_replaceable, saving_to


class Saver:
    """Refuses what it can before the turn, and so before any tool has run."""

    def __init__(self, flags: SessionFlags) -> None:
        self.files = TranscriptFiles()
        self._inputs = flags.input_files()
        self.target = None if flags.save_transcript is None else Path(flags.save_transcript)
        self.temporary: Path | None = None
        """Of the paused turn that this run goes on with. One file serves all its pauses."""
        if self.target:
            self.check(self.target)
        if flags.resume not in (None, STDIN):
            resumed = Path(flags.resume)
            is_target = self.target is not None and _is_same(resumed, self.target)
            if is_temporary(resumed) and not is_target:
                self.temporary = resumed.absolute()
            self.files.continue_from(resumed, will_write=is_target or self.temporary is not None)

    def check(self, path: Path) -> None:
        for flag, given in self._inputs:
            if given != STDIN and _is_same(path, Path(given)):
                raise OamError("io_error", f"{path}: cannot be written: it is the input of {flag}")
        check_replaceable(path)

    def save(self, document: JSONObject, path: Path) -> None:
        with saving_to(path):
            self.files.write(document, path)

    def save_paused(self, document: JSONObject) -> Path:
        """The turn can go on from the file that is returned, even if the user's own has failed."""
        if self.target:
            try:
                self.save(document, self.target)
            except OamError as error:
                tell(f"{error.message}; the turn waits in a temporary file")
            else:
                self.drop_temporary()
                return self.target.absolute()
        self.temporary = self.temporary or new_temporary()
        self.save(document, self.temporary)
        return self.temporary

    def save_completed(self, document: JSONObject) -> Path:
        """If the user's file fails, the error says where the conversation is instead."""
        assert self.target
        try:
            self.save(document, self.target)
        except OamError as error:
            with suppress(OamError, OSError):
                self.save(document, rescue := new_temporary())
                error = OamError("io_error", f"{error.message}; the conversation is in {rescue}")
            raise error from None
        return self.target.absolute()

    def drop_temporary(self) -> None:
        if self.temporary:
            with suppress(OSError):
                self.temporary.unlink()
            self.temporary = None


def _is_same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return False
