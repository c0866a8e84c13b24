"""The names that `--model` takes for a local model."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from oam.core.errors import OamError

SYSTEM = "system"
_WORD = r"[A-Za-z0-9_][\w.-]{0,95}"


class HubModel(Struct, frozen=True):
    repository: str
    quantization: str | None = None

    def __str__(self) -> str:
        return self.repository + (f":{self.quantization}" if self.quantization else "")


class ModelFolder(Struct, frozen=True):
    path: Path
    quantization: str | None = None

    def __str__(self) -> str:
        return str(self.path) + (f":{self.quantization}" if self.quantization else "")


Reference = HubModel | ModelFolder | Path

DEFAULTS = (
    HubModel("ggml-org/SmolLM3-3B-GGUF", "Q4_K_M"),
    HubModel("HuggingFaceTB/SmolLM3-3B"),
)
"""What `system` means, best first."""
EARLIER_DEFAULTS = (
    HubModel("ggml-org/Qwen3-1.7B-GGUF", "Q4_K_M"),
    HubModel("HuggingFaceTB/SmolLM2-1.7B-Instruct"),
)
"""`system` stays one of these where it is on disk, and none of `DEFAULTS` is."""
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
_SMOLLM2 = "HuggingFaceTB/SmolLM2-{}-Instruct"
SHORT_NAMES = {
    "smollm3": DEFAULTS,
    "smollm2": (HubModel(_SMOLLM2.format("1.7B")),),
    "smollm2:360m": (HubModel(_SMOLLM2.format("360M")),),
    "smollm2:135m": (HubModel(_SMOLLM2.format("135M")),),
    "all-minilm": (HubModel(EMBEDDER),),
    "multilingual-minilm": (HubModel(MULTILINGUAL_EMBEDDER),),
    "minilm-reranker": (HubModel(RERANKER),),
}
"""Each means the first of its models that is on disk, else the first that can be had."""


def is_path(name: str) -> bool:
    with suppress(OamError):
        return not isinstance(parse_reference(name), HubModel)
    return False


def parse_reference(name: str) -> Reference:
    """Whatever exists on disk comes before a repository of the same name."""
    name = os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.isfile(name):  # noqa: PTH113 (Path's raises for an overlong name)
        return Path(name).absolute()
    match = re.fullmatch(rf"(.*?)(?::({_WORD}))?", name, re.ASCII | re.DOTALL)
    assert match
    base, quantization = match[1], match[2] and match[2].upper()
    if os.path.isdir(base):  # noqa: PTH112
        return ModelFolder(Path(base).absolute(), quantization)
    if re.fullmatch(f"{_WORD}/{_WORD}", base, re.ASCII) and not base.endswith(".gguf"):
        return HubModel(base, quantization)
    raise OamError(
        "model_unavailable",
        f"{name}: there is no such model file or folder, and it is not a Hugging Face name"
        " such as org/repo or org/repo:Q4_K_M. `oam models` lists those on disk, and the short"
        f" names are {', '.join(SHORT_NAMES)}",
    )
