"""The manual for agents. Its flags, exit codes and JSON come from the code that has them."""

from collections.abc import Iterator

import click
from msgspec import to_builtins

from oam import __version__
from oam.cli.exit_codes import CALLS_PENDING, EXITS
from oam.core.calls import ToolCall, ToolRecord
from oam.core.errors import OamError
from oam.core.events import (
    Completed,
    GuardIntervened,
    Intervention,
    ModelStep,
    Partial,
    Paused,
    Progress,
    StepRecord,
    Text,
    Thought,
    ToolCallCompleted,
    ToolCallStarted,
    Usage,
)
from oam.core.json import JSONObject, dumps
from oam.wire.results import completed_json, error_json, paused_json, progress_json

_STOCK = {
    "name": "stock",
    "description": "How many of an article are left.",
    "parameters": {"properties": {"sku": {"type": "string"}}, "required": ["sku"]},
}
_LOOP = [
    "Run: oam respond --json --no-stdin --tools tools.json --tool-choice required 'PROMPT'",
    f"On exit {CALLS_PENDING}, stdout holds `calls` and `transcript`. Run every call yourself.",
    "Run: oam respond --json --resume TRANSCRIPT, with --tool-output ID=VALUE or"
    " --tool-error ID=MESSAGE for each call.",
    f"Repeat until the exit code is not {CALLS_PENDING}. On 0, the answer is `text`.",
]
_ADVICE = [
    "Pass --no-stdin unless you pipe text in: oam waits for an open pipe to close.",
    "The model is small. Offer three to five tools, and use --tool-choice required when the answer"
    " must come from one.",
    "A tool with an `x-oam` command is run by oam; any other is yours to run.",
    "For many requests, start `oam serve` once and use an OpenAI client with the model `system`.",
]


def manual(root: click.Command) -> JSONObject:
    return {
        "name": root.name,
        "version": __version__,
        "description": root.help,
        "advice": _ADVICE,
        "toolLoop": _LOOP,
        "exitCodes": [
            {"code": status, "meaning": meaning, "errors": codes}
            for status, (meaning, codes) in EXITS.items()
        ],
        "shapes": _shapes(),
        "commands": [*_commands(root, click.Context(root, info_name=root.name))],
    }


def manual_text(document: JSONObject) -> str:
    lines = [f"# {document['name']} {document['version']}", "", document["description"], ""]
    lines += [f"- {line}" for line in document["advice"]]
    lines += ["", f"## External tools: the exit-{CALLS_PENDING} loop", ""]
    lines += [f"{number}. {line}" for number, line in enumerate(document["toolLoop"], 1)]
    lines += ["", "## Exit codes", ""]
    for row in document["exitCodes"]:
        errors = f" ({', '.join(row['errors'])})" * bool(row["errors"])
        lines.append(f"- {row['code']}: {row['meaning']}{errors}")
    lines += ["", "## JSON, by example", ""]
    lines += [f"- {label}: `{dumps(shape)}`" for label, shape in document["shapes"].items()]
    lines += ["", "## Commands"]
    explained: set[tuple[str, str]] = set()
    for command in document["commands"]:
        lines += ["", f"### `{command['usage']}`", "", command["description"]]
        flags = [(flag["usage"], flag["description"]) for flag in command["flags"]]
        listed = [f"- `{usage}`: {text}" for usage, text in flags if (usage, text) not in explained]
        if known := [f"`{usage}`" for usage, text in flags if (usage, text) in explained]:
            listed.append(f"- As above: {', '.join(known)}")
        lines += [""] * bool(listed) + listed
        explained.update(flags)
    return "\n".join(lines)


def _commands(command: click.Command, context: click.Context) -> Iterator[JSONObject]:
    if isinstance(command, click.Group):
        for name, member in command.commands.items():
            yield from _commands(member, click.Context(member, context, name))
        return
    records = (p.get_help_record(context) for p in command.params if isinstance(p, click.Option))
    yield {
        "name": context.command_path.partition(" ")[2],
        "usage": " ".join([context.command_path, *command.collect_usage_pieces(context)[1:]]),
        "description": " ".join((command.help or "").split()),
        "flags": [
            {"usage": usage, "description": " ".join(text.split())}
            for usage, text in filter(None, records)
        ],
    }


def _shapes() -> JSONObject:
    call, usage = ToolCall("call_1", "stock", {"sku": "B7"}), Usage(120, 80, 20)
    record, step = ToolRecord(call, {"left": 4}), StepRecord(0, 0, "required", ("stock",), 0)
    answer = Completed(
        text='{"left":4}',
        value=None,
        structured=True,
        truncated=False,
        tool_calls=(record,),
        steps=(step,),
        usage=usage,
    )
    events: list[Progress] = [ModelStep(step), Thought("Hm"), Text("ur", "Four")]
    events += [Partial({"left": 4}, ""), ToolCallStarted(call, "local"), ToolCallCompleted(record)]
    events.append(GuardIntervened(Intervention("repeats", "handedBack", "Why.", (call,))))
    paused = paused_json(Paused(calls=(call,), text="", usage=usage)) | {"transcript": "/a/b.json"}
    shapes: JSONObject = to_builtins(
        {
            "a tools file": [_STOCK | {"x-oam": {"command": ["./stock.sh"]}}],
            "--json, exit 0 (`structured` only with --schema)": completed_json(answer),
            f"exit {CALLS_PENDING}": paused,
            "an error, on stderr": error_json(OamError("usage", "there is no prompt")),
            "--events, before a last line of type completed, tool_calls or error": [
                *map(progress_json, events)
            ],
        }
    )
    return shapes
