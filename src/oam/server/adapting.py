"""Fits a request to what the model can do, where refusing it would help nobody."""

from msgspec.structs import replace

from oam.core.transcript import Prompt
from oam.models.model import ModelInfo
from oam.server.errors import bad_field
from oam.server.exchange import Chat

SCORES = ("logprobs", "top_logprobs")
PENALTIES = ("presence_penalty", "frequency_penalty")


def unsupported_parameters(info: ModelInfo) -> tuple[str, ...]:
    return SCORES * (not info.controls_decoding) + PENALTIES * (not info.takes_penalties)


def adapted(chat: Chat, info: ModelInfo) -> Chat:
    """Each thing that is not done as it was asked for adds a warning."""
    if chat.raw_prompts:
        if not info.takes_prefill:
            problem = "only a local model takes a raw prompt; send messages to this one"
            raise bad_field("unsupported_parameter", "prompt", problem)
        if chat.options.think:
            chat = _warned(chat, "a raw prompt is continued as it is, so no thought comes first")
        chat = replace(chat, options=replace(chat.options, think=False))
    if chat.without_sight and not info.sees_images:
        warning = "the model cannot see images, so it gets a note for each one in a tool result"
        chat = _warned(without_result_images(chat), warning)
    if chat.options.logit_bias and not info.takes_logit_bias:
        chat = replace(chat, options=replace(chat.options, logit_bias=()))
        chat = _warned(chat, "the model takes no logit_bias, so none is applied")
    if not info.thinks:  # many clients ask every model to think
        if chat.options.think:
            chat = _warned(chat, "the model cannot think, so it answers without a thought")
        chat = replace(chat, options=replace(chat.options, think=None))
    return _prefilled(chat, info) if chat.prefill else chat


def without_result_images(chat: Chat) -> Chat:
    entries = (chat.without_sight.get(entry.id, entry) for entry in chat.entries)
    return replace(chat, entries=[entry for entry in entries if entry], without_sight={})


def _prefilled(chat: Chat, info: ModelInfo) -> Chat:
    if chat.schema or chat.options.tool_choice == "required":
        warning = "a structured answer or a forced call is a new message, and continues no prefill"
        return _warned(replace(chat, prefill=""), warning)
    if not info.takes_prefill:
        warning = "the model takes no prefill, so it is asked in words to go on with that message"
        return _warned(replace(chat, prefill=""), warning)
    if chat.options.think:
        chat = _warned(chat, "the answer has begun with the prefill, so no thought comes before it")
    entries = chat.entries[:-2] or [Prompt("")]
    return replace(chat, entries=entries, options=replace(chat.options, think=False))


def _warned(chat: Chat, warning: str) -> Chat:
    return replace(chat, warnings=(*chat.warnings, warning))
