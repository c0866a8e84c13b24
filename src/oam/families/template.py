"""A model's own chat template, run in a sandbox."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from oam.core.calls import ToolCall
from oam.core.json import JSONObject

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
"""For a model that brings no template."""
_EMPTY_THOUGHT_AT_THE_END = re.compile(r"(<\|[^<]+)(<think>\s*</think>\s*)\Z")
"""A reply's header, from its special token on, and the empty thought that follows it."""


class TemplateFailed(Exception):
    """The template is broken, or refuses these messages."""


class ChatTemplate:
    def __init__(
        self, source: str, begin_token: str, end_token: str, *, thinks: bool = False
    ) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        self.source = source
        self._tokens = begin_token, end_token
        self._variables = {
            "bos_token": begin_token,
            "eos_token": end_token,
            "enable_thinking": thinks,
            "thinking": thinks,
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.now().strftime(pattern),
        }
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise TemplateFailed(str(error)) from None
        self._wants_parts = False
        self._reply_opening: re.Match[str] | None = None
        question = [message("user", "QUESTION")]
        # Some vision models' templates take content only as a list of parts.
        self._wants_parts = "QUESTION" not in self.try_render(question)
        self._reply_opening = _EMPTY_THOUGHT_AT_THE_END.search(self.try_render(question))

    def thinking(self) -> ChatTemplate:
        """The same template, with thinking turned on."""
        return ChatTemplate(self.source, *self._tokens, thinks=True)

    def render(
        self,
        messages: Sequence[JSONObject],
        tools: Sequence[JSONObject] = (),
        *,
        add_generation_prompt: bool = True,
    ) -> str:
        variables: dict[str, object] = {"add_generation_prompt": add_generation_prompt}
        if tools:  # some templates take even an empty list as a reason to talk about tools
            variables |= {"tools": list(tools), "xml_tools": list(tools)}
            if messages[0]["role"] == "system":  # Phi-4 looks for them here
                messages = [messages[0] | {"tools": _to_json(tools)}, *messages[1:]]
        if self._wants_parts:
            messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        try:
            text = self._template.render(messages=messages, **self._variables, **variables)
        except Exception as error:  # a template is a program, and can fail in any way
            raise TemplateFailed(str(error)) from None
        return self._with_empty_thoughts(text)

    def try_render(
        self,
        messages: Sequence[JSONObject],
        tools: Sequence[JSONObject] = (),
        *,
        add_generation_prompt: bool = True,
    ) -> str:
        """Empty if the template refuses."""
        try:
            return self.render(messages, tools, add_generation_prompt=add_generation_prompt)
        except TemplateFailed:
            return ""

    def _with_empty_thoughts(self, text: str) -> str:
        """Past replies keep the empty thought that they were written after, and so stay cached."""
        if not self._reply_opening:
            return text
        header, thought = self._reply_opening.groups()
        start, *replies = text.split(header)
        opened = (reply if reply.startswith("<think>") else thought + reply for reply in replies)
        return header.join([start, *opened])


def message(role: str, content: str) -> JSONObject:
    return {"role": role, "content": content}


def calls_message(calls: Sequence[ToolCall], words: str = "") -> JSONObject:
    """As OpenAI's, but templates want the arguments as an object."""
    listed = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in calls
    ]
    return message("assistant", words) | {"tool_calls": listed}


def result_message(call: ToolCall, text: str) -> JSONObject:
    return message("tool", text) | {"name": call.name, "tool_call_id": call.id}


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML."""
    options["ensure_ascii"] = False  # an escape would turn shielded text into noise
    return json.dumps(value, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
