"""What `apfel` prints."""

from typing import TYPE_CHECKING, Any

from oam import __version__
from oam.cli.apfel import MODEL, VERSION
from oam.cli.console.printers import TextPrinter, preview
from oam.cli.console.terminal import note, write
from oam.core.events import Completed, Paused, Progress, ToolCallCompleted
from oam.core.json import JSONObject, dumps

if TYPE_CHECKING:
    from oam.cli.serving.start import Started

_LOOPBACK_ORIGINS = ("http://127.0.0.1", "http://localhost", "http://[::1]")


class ApfelPrinter(TextPrinter):
    def __init__(self, given: dict[str, Any], *, is_on_device: bool) -> None:
        self._as_json, self._is_chat = given["output"] == "json", given["chat"]
        streams = (given["stream"] or self._is_chat) and not self._as_json
        super().__init__(verbose=given["debug"], streams=streams, shows_calls=True)
        self._is_quiet = given["quiet"]
        self._is_on_device = is_on_device

    def say(self, text: str, kind: str = "") -> None:
        if kind == "Error" or not self._is_quiet:
            super().say(text, {"Note": "warning"}.get(kind, kind.lower()))

    def asked(self, line: str) -> None:
        if self._as_json:
            write(dumps({"role": "user", "content": line}))

    def counted(self, report: JSONObject) -> None:
        if self._as_json:
            write(dumps(report))
        else:
            super().counted(report)

    def _trace(self, event: Progress) -> None:
        if isinstance(event, ToolCallCompleted):
            call, output = event.record.call, preview(event.record.output)
            self.say(f"{call.name}({dumps(call.arguments)}) = {output}", "tool")
        elif self._verbose:
            super()._trace(event)

    def _print(self, outcome: Completed[Any] | Paused, document: JSONObject) -> None:
        if not self._as_json:
            super()._print(outcome, document)
        elif self._is_chat:
            write(dumps({"role": "assistant", "content": outcome.text}))
        else:
            language = {"language": document["language"] or None} if "language" in document else {}
            metadata = {"on_device": self._is_on_device, "version": VERSION}
            write(dumps({"model": MODEL, "content": outcome.text, "metadata": metadata} | language))


def banner(started: Started) -> None:
    settings, base = started.settings, started.addresses[0].removesuffix("/v1")
    origins = ", ".join([*_LOOPBACK_ORIGINS, *settings.origins])
    is_open = settings.allows_every_origin
    is_guarded = settings.token and settings.is_exposed and not settings.public_health
    rows = [
        ("endpoint", base),
        ("model", MODEL),
        ("runs on", f"oam {__version__}, {started.model.name}"),
        ("cors", "enabled" if settings.cors else "disabled"),
        ("origin", "disabled (all origins allowed)" if is_open else f"localhost only ({origins})"),
        ("token", "required" if settings.token else "none"),
        ("health", "auth required" if is_guarded else "public"),
        ("max concurrent", settings.max_concurrent),
        ("debug", "on" if settings.debug else "off"),
    ]
    lines = [f"{label + ':':9} {value}" for label, value in rows]
    lines += [f"token: {started.new_token}"] if started.new_token else []
    lines += [f"WARNING: {warning}" for warning in started.warnings]
    paths = ["/v1/models", *["/v1/logs", "/v1/logs/stats"] * settings.debug, "/health"]
    endpoints = [f"  POST {base}/v1/chat/completions", *(f"  GET  {base}{path}" for path in paths)]
    tree = [*(f"├ {line}" for line in lines), "└ ready"]
    note("\n".join([f"apfel server v{VERSION}", *tree, "", "Endpoints:", *endpoints, ""]))
