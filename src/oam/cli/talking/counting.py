"""`--count-tokens`."""

from collections.abc import Sequence

from msgspec.structs import replace

from oam.agent.trimming import ContextPolicy
from oam.attachments.attachment import Content
from oam.cli.console.printers import Printer
from oam.cli.talking.session import Session
from oam.core.json import JSONObject, well_formed
from oam.core.transcript import Prompt
from oam.families.step import Step
from oam.models.choice import availability
from oam.models.model import Model, Unavailable, prompt_tokens
from oam.models.scripted import SCRIPTED, ScriptedModel


def counting_model(session: Session, printer: Printer) -> Model:
    """A count is not worth a download."""
    found = availability(session.model_name, session.context_size)
    if isinstance(found, Unavailable) and found.reason != "unknown":
        printer.notice(f"the count is an estimate, at four bytes a token: {found.message}")
        return ScriptedModel([], context_size=session.context_size)
    return session.open().model


async def token_report(
    model: Model, step: Step, files: Sequence[Content], reserve: int | None
) -> JSONObject:
    """The parts add up to the total: what the template adds counts towards the prompt."""
    info, total = model.info, await model.count_tokens(step)
    reserve = ContextPolicy().reserved_tokens if reserve is None else reserve
    system = await prompt_tokens(model, Prompt(step.instructions))
    tools = total - await model.count_tokens(replace(step, tools=()))
    counts = [await prompt_tokens(model, Prompt(file.text, images=file.images)) for file in files]
    return {
        "prompt_tokens": max(0, total - system - tools - sum(counts)),
        "system_tokens": system,
        "file_tokens": [
            {"path": well_formed(file.name), "tokens": count}
            for file, count in zip(files, counts, strict=True)
        ],
        "mcp_tool_tokens": tools,
        "total": total,
        "budget": info.context_size - reserve,
        "output_reserve": reserve,
        "context_size": info.context_size,
        "fits": total <= info.context_size - reserve,
        "approximate": info.estimates_tokens
        or info.name == SCRIPTED
        or total > 2 * info.context_size,
    }
