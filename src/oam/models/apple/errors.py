"""The SDK's exceptions as ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import apple_fm_sdk as fm

from oam.core.errors import ErrorCode, OamError

_BY_CLASS: dict[type[Exception], ErrorCode] = {
    fm.ExceededContextWindowSizeError: "context_size_exceeded",
    fm.GuardrailViolationError: "guardrail_violation",
    fm.RefusalError: "refusal",
    fm.RateLimitedError: "rate_limited",
    fm.ConcurrentRequestsError: "rate_limited",
    fm.AssetsUnavailableError: "model_unavailable",
    fm.UnsupportedLanguageOrLocaleError: "unsupported_language",
    fm.UnsupportedGuideError: "invalid_schema",
    fm.InvalidGenerationSchemaError: "invalid_schema",
    fm.PromptError: "invalid_request",
}
# Builds made with Xcode 27 raise errors that the SDK has no class for.
_BY_MESSAGE: dict[str, ErrorCode] = {
    "guardrail|unsafe": "guardrail_violation",
    "context size|allowed context": "context_size_exceeded",
    "NSCocoaErrorDomain": "invalid_schema",
}


@contextmanager
def translated(otherwise: ErrorCode = "generation_failed") -> Iterator[None]:
    try:
        yield
    except (fm.FoundationModelsError, fm.PromptError) as error:
        text = str(error.args[0] if error.args else error).removesuffix(": None")
        codes = [code for kind, code in _BY_CLASS.items() if isinstance(error, kind)]
        if type(error) is fm.GenerationError and otherwise == "generation_failed":
            codes = [code for mark, code in _BY_MESSAGE.items() if re.search(mark, text, re.I)]
        raise OamError(next(iter(codes), otherwise), f"Apple's model: {text}") from None
