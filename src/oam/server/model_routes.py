"""The routes that list and describe models, in OpenAI's dialect and in Ollama's."""

import asyncio
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response

from oam import __version__
from oam.core.errors import OamError
from oam.core.json import JSONObject
from oam.models.pool import ModelFile, pool
from oam.server.body import parse_body, read_body
from oam.server.codecs.ollama_models import API_VERSION, running_json, show_json, shown_id, tag_json
from oam.server.codecs.openai_models import model_json
from oam.server.errors import json_response
from oam.server.lender import Lender
from oam.server.listing import Listing
from oam.server.model_facts import facts_of
from oam.server.settings import Settings


class ModelRoutes:
    """Starlette runs those that are no coroutines in a thread."""

    def __init__(self, lender: Lender, settings: Settings) -> None:
        self._lender = lender
        self._listing = Listing(lender, settings)

    def models(self, request: Request) -> Response:
        return json_response({"object": "list", "data": [*map(model_json, self._listing.offers())]})

    def one_model(self, request: Request) -> Response:
        return json_response(model_json(self._listing.offer(request.path_params["id"])))

    def tags(self, request: Request) -> Response:
        """Ollama has no rerankers, so its clients would offer one for a chat."""
        offers = (offer for offer in self._listing.offers() if offer.kind != "a reranker")
        return json_response({"models": [*map(tag_json, offers)]})

    async def show(self, request: Request) -> Response:
        model_id = shown_id(parse_body(await read_body(request)))
        return json_response(await asyncio.to_thread(self._shown, model_id))

    def running(self, request: Request) -> Response:
        default, listed = self._lender.default_file, []
        for model in pool.loaded():
            is_default = default and model.path == default.path
            model_id = self._lender.catalogue.default_id if is_default else model.name
            with suppress(OamError):  # its file has been removed
                facts = facts_of(ModelFile(model.name, model.path))
                listed.append(running_json(model_id, model, facts))
        return json_response({"models": listed})

    def version(self, request: Request) -> Response:
        return json_response({"version": API_VERSION, "oam": __version__})

    def _shown(self, model_id: str) -> JSONObject:
        return show_json(self._listing.offer(model_id))
