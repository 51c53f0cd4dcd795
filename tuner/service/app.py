"""The web application: its routes and pages, behind the guard."""

import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, FastAPI, Form, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from fastapi.security import HTTPBearer

from tuner.errors import InputError, TunerError
from tuner.service import pages
from tuner.service.guard import LOGIN_SECONDS, Guard, Keys
from tuner.service.models import ServerFacts
from tuner.service.routes import sweep_routes
from tuner.service.scheduler import Scheduler
from tuner.service.submissions import NoSuchSweep
from tuner.service.uploads import TooLarge
from tuner.service.views import Views
from tuner.version import __version__

_CODES = {NoSuchSweep: 404, TooLarge: 413, InputError: 400, TunerError: 409, OSError: 507}


def create_app(
    scheduler: Scheduler, token: str, most_bytes: int, dashboard: Callable[[str], str | None]
) -> FastAPI:
    """`dashboard` gives the link to Ray's, for the host name by which a browser knows us."""
    # The interactive documentation would load its scripts from another site.
    app = FastAPI(title="tuner", version=__version__, docs_url=None, redoc_url=None)
    keys, views = Keys(token), Views(scheduler)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, keys=keys, most_bytes=most_bytes)
    for kind, code in _CODES.items():
        app.add_exception_handler(kind, _answering(code))
    # The guard enforces the token. This only tells OpenAPI.
    bearer = [Depends(HTTPBearer(auto_error=False))]
    app.include_router(sweep_routes(scheduler, views, most_bytes), dependencies=bearer)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The one route that needs no token."""
        return {"status": "ok"}

    @app.get("/api/server", dependencies=bearer)
    def server() -> ServerFacts:
        nodes = scheduler.jobs.nodes()
        return ServerFacts(
            version=__version__,
            max_upload_bytes=most_bytes,
            cpus=sum(node.get("CPU", 0) for node in nodes),
            gpus=sum(node.get("GPU", 0) for node in nodes),
            nodes=len(nodes),
            sweeps_at_once=scheduler.at_once,
        )

    @app.get("/", response_class=HTMLResponse, dependencies=bearer)
    def front_page(request: Request) -> HTMLResponse:
        sweeps = list(map(views.status, scheduler.everything()))
        host = re.sub(r":\d+$", "", request.headers.get("host", "localhost"))
        return pages.front(sweeps, server(), dashboard(host))

    @app.post("/login", status_code=303)
    def login(
        request: Request,
        token: Annotated[str, Form()] = "",
        destination: Annotated[str, Form()] = "/",
    ) -> Response:
        """Trades the token for a cookie that can only read."""
        if not keys.is_token(token):
            return pages.login(destination, wrong=True)
        ours = re.fullmatch(r"/api/sweeps/[\w.-]+/report", destination)
        answer = RedirectResponse(quote(destination) if ours else "/", 303)
        answer.set_cookie(
            keys.cookie_name,
            keys.cookie(),
            max_age=LOGIN_SECONDS,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="strict",
        )
        return answer

    return app


def _answering(code: int) -> Callable[[Request, Exception], Response]:
    def answer(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, code)

    return answer
