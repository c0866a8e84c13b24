"""A step as the text that a model reads."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.errors import OamError
from oam.core.json import JSONObject, spaced
from oam.core.words import paragraphs
from oam.engine.vocabulary import Vocabulary
from oam.families.family import HOW_TO_CALL
from oam.families.format import STAND_IN, Format
from oam.families.messages import MessageWriter
from oam.families.signatures import signatures
from oam.families.step import Step
from oam.families.syntax import CALL_ID
from oam.families.template import ChatTemplate, TemplateFailed
from oam.tools.tool import Tool

Listing = Literal["signatures", "json"]
"""How tools are listed: in few tokens, or as JSON Schema, which most models were trained on."""

_EXAMPLE_CALL = ToolCall(CALL_ID, "function_name", {"parameter": "value"})


class PromptWriter:
    def __init__(
        self,
        format_: Format,
        vocabulary: Vocabulary,
        listing: Listing,
        *,
        shows_images: bool = False,
    ) -> None:
        self._format = format_
        self._vocabulary = vocabulary
        self._uses_signatures = listing == "signatures" and format_.takes_signatures
        self._messages = MessageWriter(format_, vocabulary, shows_images=shows_images)
        in_words = replace(format_, renders_calls=False, renders_results=False)
        self._plain_messages = MessageWriter(in_words, vocabulary, shows_images=shows_images)

    def text(self, step: Step) -> str:
        """The prompt, with all that came from users, tools and the model still shielded."""
        format_, tools = self._format, step.shown(step.tools)
        thinking = format_.thinking if format_.thought_budget(step) else None
        template = thinking.template if thinking else format_.template
        system = self._system(step.instructions, tools)
        text = self._rendered(template, step, system, self._offered(tools))
        if tools and format_.lists_tools and self._uses_signatures:
            text = text.replace(format_.stand_in_text, self._listed(tools), 1)
        if thinking:
            return thinking.opened(text)
        text += format_.reply_lead
        if step.prefill:
            return text + format_.answer_opens + self._vocabulary.shield(step.prefill)
        return text + format_.answer_opens if step.mode == "disallowed" else text

    def _rendered(
        self, template: ChatTemplate, step: Step, system: str, tools: Sequence[JSONObject]
    ) -> str:
        if text := template.try_render(self._messages.conversation(system, step), tools):
            return text
        # A template may refuse an order of roles, such as a prompt straight after a result.
        try:
            return template.render(self._plain_messages.conversation(system, step), tools)
        except TemplateFailed as error:
            problem = f"the model's chat template refused the conversation: {error}"
            raise OamError("invalid_request", self._vocabulary.shield(problem)) from None

    def _system(self, instructions: str, tools: Sequence[Tool]) -> str:
        instructions = self._vocabulary.shield(instructions)
        if not tools:
            return instructions
        format_, family = self._format, self._format.family
        example = format_.syntax.write([_EXAMPLE_CALL])
        # Fixed text comes first, where it stays cached. A persona that came last would talk
        # instead of calling.
        parts = [family.lead.format(example=example), instructions]
        if not format_.lists_tools:
            parts.append(family.listing.format(example=example, tools=self._listed(tools)))
        elif not format_.is_own_syntax:
            parts.append(HOW_TO_CALL.format(example=example))
        return paragraphs(*parts)

    def _offered(self, tools: Sequence[Tool]) -> list[JSONObject]:
        """What the template is given to list."""
        if not (tools and self._format.lists_tools):
            return []
        if self._uses_signatures:
            return [STAND_IN]
        return [self._vocabulary.shield_within(_definition(tool)) for tool in tools]

    def _listed(self, tools: Sequence[Tool]) -> str:
        if self._uses_signatures:
            return self._vocabulary.shield(signatures(tools))
        lines = (spaced(_definition(tool)["function"]) for tool in tools)
        return self._vocabulary.shield("\n".join(lines))


def _definition(tool: Tool) -> JSONObject:
    """OpenAI's form, less what tells the model nothing."""
    return tool.described_by(_trimmed(tool.parameters.shape))


def _trimmed(node: JSONObject) -> JSONObject:
    trimmed: JSONObject = {}
    for key, value in node.items():
        if key in ("properties", "patternProperties", "$defs"):
            trimmed[key] = {name: _trimmed(member) for name, member in value.items()}
        elif key in ("anyOf", "prefixItems"):
            trimmed[key] = [_trimmed(branch) for branch in value]
        elif key in ("items", "additionalProperties"):
            if value:
                trimmed[key] = _trimmed(value)
        elif key != "title" and (key, value) != ("required", []):
            trimmed[key] = value
    return trimmed
