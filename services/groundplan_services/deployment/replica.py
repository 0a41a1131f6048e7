"""The Ray Serve deployment classes. Each instance is one replica of a hosted model."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from groundplan.episodes.graphs.batch import GraphEmbeddingRequest
from groundplan.hosting import HostedModel
from groundplan_services.privacy import bind_replica_to_loopback
from groundplan_services.protocol import ApiError, ChatRequest, create_request_error


class ChatReplica:
    """One replica of the language `models` of a deployment."""

    async def __init__(self, *models: HostedModel) -> None:  # type: ignore[misc]  # Serve awaits it
        # Imported here so that the router and the node that builds the application need no torch.
        from groundplan_services.chat import ChatModel

        bind_replica_to_loopback()
        self._chats: list[ChatModel] = []
        self._chat_by_name: dict[str, ChatModel] = {}
        for model in models:
            self._chats.append(chat := await ChatModel.load(model))
            self._chat_by_name |= dict.fromkeys(model.served_names, chat)

    async def answer_request(self, request: ChatRequest) -> AsyncIterator[dict[str, Any] | ApiError]:
        """Yield the response parts for `request`, or an ApiError if it is rejected.

        The router calls this method by name.
        """
        try:
            async with aclosing(self._chat_by_name[request.model].create_completion(request)) as parts:
                async for part in parts:
                    yield part
        except ApiError as error:
            yield error  # if raised, Serve would log it as a replica failure

    async def check_health(self) -> None:
        """Raise an exception if an engine has failed. Serve calls this periodically."""
        for chat in self._chats:
            await chat.engine.check_health()

    def __del__(self) -> None:
        for chat in getattr(self, "_chats", ()):
            chat.engine.close()


class GraphReplica:
    """One replica of the graph encoder `model`."""

    def __init__(self, model: HostedModel) -> None:
        from groundplan_services.graph_encoder.serving import GraphModel

        bind_replica_to_loopback()
        self._model = GraphModel(model)

    async def answer_request(self, request: GraphEmbeddingRequest) -> bytes | ApiError:
        """Return the JSON response for `request`, or an ApiError if it is invalid. The router calls this
        method by name.

        It runs on the event loop: the work takes milliseconds, too little to benefit from a thread.
        """
        try:
            return self._model.embed_graphs(request)
        except ValueError as error:
            return create_request_error(str(error))
