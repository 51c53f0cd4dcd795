"""The two pages of the server's own. Neither has a script."""

from collections.abc import Sequence
from typing import Any

import jinja2
from starlette.responses import HTMLResponse

from tuner.reporting import summary
from tuner.service.models import ServerFacts, SweepStatus

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def login(destination: str, *, wrong: bool = False) -> HTMLResponse:
    page = _page("login.html", 401, destination=destination, wrong=wrong)
    page.headers["WWW-Authenticate"] = "Bearer"
    return page


def front(sweeps: Sequence[SweepStatus], facts: ServerFacts, dashboard: str | None) -> HTMLResponse:
    page = _page("front.html", 200, sweeps=sweeps, facts=facts, dashboard=dashboard)
    page.headers["Refresh"] = "5"
    return page


def _page(name: str, code: int, **values: Any) -> HTMLResponse:
    text = _templates.get_template(name).render(summary=summary, **values)
    return HTMLResponse(text, code, {"Content-Security-Policy": _POLICY})
