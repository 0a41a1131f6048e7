"""The playground at `/` and the API reference at `/docs`. Neither loads anything from an external host."""

from fastapi import FastAPI

from groundplan_gateway.playground import pages, routes


def install_routes(app: FastAPI) -> None:
    """Add the playground's routes to `app`, which must be created with `docs_url=None`: FastAPI's own page
    loads scripts from a CDN.
    """
    app.include_router(routes.router)
    app.include_router(pages.router)
