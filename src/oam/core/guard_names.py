"""The guards by name, for options and profiles. The guards themselves are in `agent/guards`."""

from typing import Literal, get_args

GuardName = Literal[
    "repeats",
    "doubted",
    "dates",
    "unknown-ids",
    "conditions",
    "unasked",
    "unfinished",
    "unstated-options",
    "agreement",
]
GUARD_NAMES: tuple[GuardName, ...] = get_args(GuardName)
DEFAULT_GUARDS: tuple[GuardName, ...] = ("repeats",)
"""For a model without a profile. The others are on only where they have been measured to help."""
