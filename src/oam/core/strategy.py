"""The ways to choose which history is kept. Apart from `turn`, so that `--help` loads little."""

from typing import Literal

Strategy = Literal["newest-first", "oldest-first", "sliding-window", "summarize", "strict"]
