"""The models that requests may ask for. The real one loads on first use, in the background."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from msgspec import Struct

from oam.bridge.params import PARAMS
from oam.bridge.work import Lane, Work
from oam.core.errors import OamError
from oam.core.json import JSON, JSONObject, well_formed
from oam.models.choice import availability, open_model, scripted_model
from oam.models.model import (
    DEFAULT_CONTEXT_SIZE,
    Model,
    ModelInfo,
    Unavailable,
    Wrapper,
)
from oam.models.scripted import ScriptedModel


class Settings(Struct, frozen=True, kw_only=True):
    max_sessions: int = 64
    tool_timeout_seconds: float = 120
    allows_scripts: bool = True
    model: str | None = None
    context_size: int | None = None
    permissive: bool = False


class SystemModel(Wrapper):
    """Passes for the model before it has loaded. `ready` must come before any other use."""

    def __init__(self, settings: Settings) -> None:
        self.info = ModelInfo("system", settings.context_size or DEFAULT_CONTEXT_SIZE)
        self._settings = settings
        self._loading: Future[Model] | None = None

    async def ready(self) -> None:
        """A load that failed is tried again by the next request."""
        loading = self._loading
        if loading is None or (loading.done() and loading.exception()):
            self._loading = loading = Future()
            loading.set_running_or_notify_cancel()  # one caller's cancellation is not the others'
            threading.Thread(target=self._load, args=[loading], daemon=True).start()
        self._model = loading.result() if loading.done() else await asyncio.wrap_future(loading)
        self.info = self._model.info

    def _load(self, loading: Future[Model]) -> None:
        given = self._settings
        try:
            model = open_model(
                given.model, context_size=given.context_size, permissive=given.permissive
            )
            loading.set_result(model)
        except Exception as error:
            loading.set_exception(error)


async def ready(model: Model) -> None:
    if isinstance(model, SystemModel):
        await model.ready()


def warming(
    model: Model, warm: Callable[[], Awaitable[None]], result: JSONObject, lane: Lane
) -> Work:
    """A failure only adds to the result's warnings."""

    async def run() -> JSONObject:
        try:
            await ready(model)
            await warm()
        except OamError as error:
            result["warnings"].append(f"the model could not be warmed: {error}")
        return result

    return Work(run, lane)


class Models:
    def __init__(self, settings: Settings) -> None:
        self.kinds = ["system", *["scripted"] * settings.allows_scripts]
        self._settings = settings
        self._system = SystemModel(settings)
        self._found = availability(settings.model, settings.context_size)

    def chosen(self, given: JSON) -> tuple[str, Model]:
        """The kind, and the model. Under OAM_SCRIPT, `system` is a fresh copy of the script."""
        place = PARAMS.at("model")
        kind = given.get("type") if isinstance(given, dict) else given
        if given is None or kind == "system":
            return "system", scripted_model(self._settings.context_size) or self._system
        if kind not in self.kinds:
            raise place.error(f"the model's type must be {' or '.join(self.kinds)}")
        members = given if isinstance(given, dict) else {}
        script: JSONObject = {"steps": []} | {
            key: value for key, value in members.items() if value is not None
        }
        return "scripted", ScriptedModel(
            script, context_size=self._settings.context_size, source=place
        )

    def warnings(self, model: Model) -> list[str]:
        if model is self._system and isinstance(self._found, Unavailable):
            return [f"the model is unavailable: {well_formed(self._found.message)}"]
        return []

    @property
    def is_available(self) -> bool:
        return isinstance(self._found, ModelInfo)

    async def check_again(self) -> None:
        given = self._settings
        self._found = await asyncio.to_thread(availability, given.model, given.context_size)

    def report(self) -> JSONObject:
        if isinstance(found := self._found, Unavailable):
            sizes = {"contextSize": self._system.info.context_size, "supportedLanguages": []}
            return {"available": False, "reason": found.reason} | sizes
        known = {"contextSize": found.context_size, "variant": well_formed(found.name)}
        return {"available": True} | known | {"supportedLanguages": found.languages}
