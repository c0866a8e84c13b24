"""A model's own chat template, run in a sandbox, with thinking turned off."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from oam.core.json import JSONObject
from oam.formats.families import THINKING_MARKERS

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
"""For a model that brings no template."""
_QUESTION = [{"role": "user", "content": "QUESTION"}]


class TemplateFailed(Exception):
    """The template is broken, or refuses these messages."""


class ChatTemplate:
    def __init__(self, source: str, begin_token: str, end_token: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        self._variables = {
            "bos_token": begin_token,
            "eos_token": end_token,
            "enable_thinking": False,
            "thinking": False,
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.now().strftime(pattern),
        }
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise TemplateFailed(str(error)) from None
        self.thinking_markers = [pair for pair in THINKING_MARKERS if pair[1] in source]
        self._wants_parts = False
        try:  # some vision models' templates take content only as a list of parts
            self._wants_parts = "QUESTION" not in self._render(_QUESTION, ())
        except TemplateFailed:
            self._wants_parts = True
        self._answer_lead = self._find_answer_lead()

    def render(self, messages: Sequence[JSONObject], tools: Sequence[JSONObject] = ()) -> str:
        """The prompt, up to the point at which the answer itself begins."""
        return self._render(messages, tools, add_generation_prompt=True) + self._answer_lead

    def shows(
        self, text: str, messages: Sequence[JSONObject], tools: Sequence[JSONObject] = ()
    ) -> bool:
        try:
            return text in self.render(messages, tools)
        except TemplateFailed:
            return False

    def _render(
        self, messages: Sequence[JSONObject], tools: Sequence[JSONObject], **more: bool
    ) -> str:
        # Some templates take even an empty list of tools as a reason to talk about them.
        offered = {"tools": list(tools)} if tools else {}
        if self._wants_parts:
            messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        try:
            return self._template.render(messages=messages, **self._variables, **offered, **more)
        except Exception as error:  # a template is a program, and can fail in any way
            raise TemplateFailed(str(error)) from None

    def _find_answer_lead(self) -> str:
        """What must follow the generation prompt so that the model answers without thinking."""
        opening = self._render(_QUESTION, (), add_generation_prompt=True)
        header = opening.rpartition("QUESTION")[2]
        for opens, closes in self.thinking_markers:
            if closes in header:
                return ""
            return f"\n{closes}\n\n" if opens in header else f"{opens}\n\n{closes}\n\n"
        # Others name a channel before an answer; a finished exchange shows how.
        try:
            exchange = [*_QUESTION, {"role": "assistant", "content": "ANSWER"}]
            finished = self._render(exchange, (), add_generation_prompt=False)
        except TemplateFailed:
            return ""
        lead, found, _ = finished.removeprefix(opening).partition("ANSWER")
        return lead if found and finished.startswith(opening) and lead.strip() else ""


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
