"""Whether the disk has room for a model."""

import errno
import shutil
from pathlib import Path

from oam.core.errors import OamError
from oam.core.sizes import readable_size

_NEARLY_NONE_BYTES = 16 * 2**20
REMEDY = "free some, or set OAM_MODELS_DIR to a folder on another disk"


def check_space(folder: Path, needed_bytes: int, name: str) -> None:
    if (free := shutil.disk_usage(folder).free) < needed_bytes:
        raise OamError(
            "io_error",
            f"{name}: not enough disk space: it needs about {readable_size(needed_bytes)}, and"
            f" {readable_size(free)} is free; {REMEDY}",
        )


def has_run_out(error: Exception, folder: Path) -> bool:
    """numpy, llama.cpp and the hub client each report a full disk without its error number."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return shutil.disk_usage(folder).free < _NEARLY_NONE_BYTES
