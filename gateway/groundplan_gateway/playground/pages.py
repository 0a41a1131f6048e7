"""Serves the pages and their static files, with a Content Security Policy that blocks all other sources."""

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

_BASE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Without a trusted type, the browser refuses to parse any text as markup.
_PLAYGROUND_POLICY = (
    f"{_BASE_POLICY}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_SWAGGER_POLICY = f"{_BASE_POLICY}; img-src 'self' data:"

_PLAYGROUND_FILES = StaticFiles(packages=[(__name__.rpartition(".")[0], "static")])
_SWAGGER_FILES = StaticFiles(packages=[("fastapi_offline", "static")])

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def get_playground_page(request: Request) -> Response:
    """Return the playground's HTML page."""
    return await _serve_static_file(_PLAYGROUND_FILES, "index.html", request)


@router.get("/docs")
async def get_reference_page(request: Request) -> Response:
    """Return the HTML page of the API reference."""
    return await _serve_static_file(_PLAYGROUND_FILES, "reference.html", request, _SWAGGER_POLICY)


@router.get("/playground/static/{path:path}")
async def get_playground_file(request: Request, path: str) -> Response:
    """Return the playground's static file at `path`."""
    return await _serve_static_file(_PLAYGROUND_FILES, path, request)


@router.get("/playground/swagger/{path}")
async def get_swagger_file(request: Request, path: str) -> Response:
    """Return the Swagger UI file at `path`."""
    return await _serve_static_file(_SWAGGER_FILES, path, request)


async def _serve_static_file(
    static_files: StaticFiles, path: str, request: Request, policy: str = _PLAYGROUND_POLICY
) -> Response:
    response = await static_files.get_response(path, request.scope)
    response.headers["Content-Security-Policy"] = policy
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-cache"  # After an upgrade, old and new modules must not mix.
    return response
