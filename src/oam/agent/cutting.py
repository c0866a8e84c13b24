"""Cuts the middle out of results that would not fit the window."""

from collections.abc import Collection

from msgspec.structs import replace

from oam.agent.trimming import most_that_fits
from oam.core.transcript import Output, Prompt
from oam.families.step import Step
from oam.models.model import Model, prompt_tokens

_MARKER = "\n[tool output truncated: {} of {} tokens shown]\n"
_MOST_CHARS_PER_TOKEN = 16


async def fits_uncut(model: Model, step: Step, outputs: list[Output], reserved: int) -> bool:
    """`outputs` follow the step's entries."""
    size = model.info.context_size
    count = await model.count_tokens(replace(step, entries=[*step.entries, *outputs]))
    return count <= size - min(reserved, size // 4)


async def cut_to_fit(
    model: Model, step: Step, outputs: list[Output], cuttable: Collection[str], reserved: int
) -> list[Output]:
    """`outputs` follow the step's entries. Those of the `cuttable` tools share the room evenly."""
    size = model.info.context_size

    def is_over(output: Output, chars: int) -> bool:
        return output.name in cuttable and len(output.text) > chars

    async def fit(results: list[Output]) -> bool:
        return await fits_uncut(model, step, results, reserved)

    async def fit_at(chars: int) -> bool:
        return await fit([_cut(o, chars, size, 10**9) if is_over(o, chars) else o for o in outputs])

    async def tokens(text: str) -> int:
        return await prompt_tokens(model, Prompt(text))

    if await fit(outputs):
        return outputs
    chars = await most_that_fits(_MOST_CHARS_PER_TOKEN * size, fit_at)
    return [
        _cut(o, chars, await tokens("".join(_ends(o.text, chars))), await tokens(o.text))
        if is_over(o, chars)
        else o
        for o in outputs
    ]


def _ends(text: str, chars: int) -> tuple[str, str]:
    return text[: chars // 2], text[len(text) - chars // 2 :]


def _cut(output: Output, chars: int, shown_tokens: int, all_tokens: int) -> Output:
    marker = _MARKER.format(shown_tokens, all_tokens)
    return replace(output, text=marker.join(_ends(output.text, chars)))
