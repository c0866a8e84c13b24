"""Against an optional argument of the model's own choosing: `force`, or four copies."""

from oam.agent.guards.proposal import Proposal, Verdict
from oam.core.calls import ToolCall
from oam.core.json import JSON, JSONObject, spaced
from oam.core.transcript import request_text, texts_of
from oam.core.words import stems
from oam.families.step import Step


async def unstated_options(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    shapes = {tool.name: tool.parameters.shape for tool in step.enabled}
    request = request_text(step.entries)
    unstated: dict[str, None] = {}
    for call in proposal.calls:
        for option, node in _chosen_options(call, shapes.get(call.name, {}), step).items():
            value, description = call.arguments[option], node.get("description", "")
            if await proposal.questions.is_silent_on(request, option, value, description):
                unstated[f"{spaced(option)} argument of {call.name}"] = None
    if not unstated:
        return None
    return Verdict("handedBack", f"Leave out the {' and the '.join(unstated)}.", advice="call")


def _chosen_options(call: ToolCall, shape: JSONObject, step: Step) -> dict[str, JSONObject]:
    """Those whose value is neither the default nor taken from the conversation."""
    properties, required = shape.get("properties", {}), shape.get("required", ())
    return {
        option: properties[option]
        for option, value in call.arguments.items()
        if option in properties
        and option not in required
        and not _is_default(value, properties[option])
        and not _was_said(option, value, step)
    }


def _is_default(value: JSON, node: JSONObject) -> bool:
    if "default" in node:
        return bool(value == node["default"])
    return value is None or value is False


def _was_said(option: str, value: JSON, step: Step) -> bool:
    """A switch is said by its name."""
    wanted = stems(option) if isinstance(value, bool) else stems(spaced(value))
    return any(wanted <= stems(text) for text in (step.instructions, *texts_of(step.entries)))
