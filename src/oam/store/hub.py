"""Downloads from Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled

from oam.core.errors import OamError
from oam.store.progress import ProgressBar

_REFUSALS = (401, 403, 404, 451)
_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 86_400

# People set these to years to mean "for ever", but httpx2 overflows on a wait of over 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_WAIT_SECONDS)


class Refused(OamError):
    """The hub answered, and the answer was no."""


class Repository:
    """One revision of a repository, so that its files belong together."""

    def __init__(self, name: str) -> None:
        self._name = name
        with self._asking():
            info = HfApi().model_info(name, files_metadata=True, timeout=_TIMEOUT_SECONDS)
        self._revision = info.sha
        self._sizes = {file.rfilename: file.size for file in info.siblings or ()}
        self.files = list(self._sizes)

    def size_bytes(self, file: str) -> int:
        if self._sizes[file] is None:  # a mirror may list names alone
            with self._asking():
                url = hf_hub_url(self._name, file, revision=self._revision)
                self._sizes[file] = get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS).size
        return self._sizes[file] or 0

    def download(self, file: str, folder: Path) -> Path:
        """The file appears only once it is whole."""
        with self._asking():
            path = hf_hub_download(
                self._name, file, revision=self._revision, local_dir=folder, tqdm_class=ProgressBar
            )
        return Path(path)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except HFValidationError as error:
            raise OamError("model_unavailable", f"{self._name}: {error}") from None
        except (httpx2.HTTPError, OfflineModeIsEnabled, FileNotFoundError) as error:
            cause = error if isinstance(error, HfHubHTTPError) else error.__cause__
            if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
                raise Refused(
                    "model_unavailable",
                    f"{self._name}: Hugging Face refused it (HTTP {cause.response.status_code});"
                    " check the name, and set HF_TOKEN if the model is private or gated",
                ) from None
            problem = str(error).partition("\n")[0] or type(error).__name__
            raise OamError(
                "model_unavailable",
                f"{self._name}: the download failed ({problem}); check the network and try again",
            ) from None
