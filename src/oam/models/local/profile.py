"""What has been measured to suit one model: its listing, its logit biases and its guards."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import xxhash
from msgspec import Struct

from oam.core.errors import OamError
from oam.core.files import read_json, replacing
from oam.core.guard_names import DEFAULT_GUARDS, GuardName
from oam.core.json import Place
from oam.core.notices import tell_once
from oam.core.settings import profiles_folder
from oam.decoding.call_bias import CallBias, Situation
from oam.families.format import Format
from oam.families.prompt import Listing
from oam.families.signatures import signatures
from oam.tools.tool import Tool

SHIPPED = Path(__file__).with_name("profiles")
_SAMPLE_PARAMETERS = {
    "properties": {
        "text": {"type": "string", "description": "The text."},
        "count": {"type": "integer", "minimum": 1, "default": 2},
        "kinds": {"type": "array", "items": {"enum": ["a", "b"]}},
    },
    "required": ["text"],
}


class Profile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str = ""
    """Its name when this was fitted, for a person to read."""
    prompt: str = ""
    """The `prompt_digest` that this was fitted under."""
    listing: Listing = "json"
    guards: tuple[GuardName, ...] = DEFAULT_GUARDS
    biases: dict[Situation, CallBias] = {}


class FoundProfile(NamedTuple):
    profile: Profile
    source: Literal["tuned", "shipped", "none"]


def find_profile(weights_digest: str, format_: Format, vocabulary_size: int) -> FoundProfile:
    """The user's own before ours. One that was fitted under another prompt does not apply."""
    prompt = prompt_digest(format_)
    tuned, shipped = profile_path(weights_digest), profile_path(weights_digest, SHIPPED)
    if tuned.exists():
        profile = _read(tuned, vocabulary_size)
        if profile.prompt == prompt:
            return FoundProfile(profile, "tuned")
        tell_once(f"{tuned} was fitted under another prompt; `oam eval --tune` fits it again.")
    if shipped.exists():
        profile = _read(shipped, vocabulary_size)
        if profile.prompt == prompt:
            return FoundProfile(profile, "shipped")
    return FoundProfile(_unmeasured(format_), "none")


def profile_path(weights_digest: str, folder: Path | None = None) -> Path:
    return (folder or profiles_folder()) / f"{weights_digest}.json"


def save_profile(profile: Profile, path: Path) -> None:
    try:
        with replacing(path) as file:
            file.write(msgspec.json.encode(profile) + b"\n")
    except OSError as error:
        raise OamError("io_error", f"{path}: cannot be written: {error.strerror}") from None


def prompt_digest(format_: Format) -> str:
    """Of our own wording, and of the template unless it is one of a named family's variants."""
    family = format_.family
    wording = [family.lead, family.listing, family.result, family.after_results]
    listed = signatures([Tool("sample", "A sample.", _SAMPLE_PARAMETERS)])
    parts = [family.name or format_.template.source, *wording, listed]
    return xxhash.xxh64_hexdigest(msgspec.json.encode(parts))


def _unmeasured(format_: Format) -> Profile:
    """A template that lists tools was trained on JSON; in our own wording, fewer tokens do."""
    biases: dict[Situation, CallBias] = {}
    if format_.family.after_results_nats:
        biases["afterResults"] = CallBias(format_.family.after_results_nats)
    return Profile(listing="json" if format_.lists_tools else "signatures", biases=biases)


def _read(path: Path, vocabulary_size: int) -> Profile:
    place = Place(str(path))
    profile = place.convert(read_json(path), Profile)
    for situation, bias in profile.biases.items():
        if bias.readout and max(bias.readout.tokens, default=0) >= vocabulary_size:
            raise place.at("biases", situation).error("it names a token that the model lacks")
    return profile
