"""What the user sees while a model is fetched. All of it goes to stderr."""

import sys
from typing import Any

from tqdm import tqdm


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class ProgressBar(tqdm):  # type: ignore[type-arg]
    """Drawn on a terminal only."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.update(disable=None, leave=False)
        super().__init__(*arguments, **options)
