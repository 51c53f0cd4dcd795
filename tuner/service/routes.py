"""The routes under /api."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Query, UploadFile
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response

from tuner import store
from tuner.errors import InputError
from tuner.reporting import export, logs, tables
from tuner.service.models import Problem, SweepStatus, TrialRecord
from tuner.service.scheduler import Scheduler
from tuner.service.submissions import Submission
from tuner.service.views import Views

_MAX_COUNT = 10**9
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": Problem, "description": meaning}
    for code, meaning in {
        400: "Bad input.",
        401: "No token, or a wrong one.",
        404: "No such sweep.",
        409: "The sweep is not in a state for this.",
        413: "Past a size limit.",
    }.items()
}
Top = Annotated[int | None, Query(ge=1, le=_MAX_COUNT)]
_TYPES = {"json": "application/json", "yaml": "application/yaml", "csv": "text/csv"}


def sweep_routes(scheduler: Scheduler, views: Views, most_bytes: int) -> APIRouter:
    router = APIRouter(prefix="/api/sweeps", responses=_PROBLEMS)
    Named = Annotated[Submission, Depends(scheduler.find)]

    @router.post("", status_code=201)
    def submit(
        sweep: UploadFile,
        files: UploadFile | None = None,
        folder: Annotated[str, Form(description="Where paths start, inside `files`.")] = ".",
        workers: Annotated[int | None, Form(ge=1, le=_MAX_COUNT)] = None,
        origin: Annotated[str | None, Form(description="`folder` on your machine.")] = None,
    ) -> SweepStatus:
        """Queue the sweep file `sweep`, with its code and data in the zip archive `files`."""
        archive = files.file if files else None
        title = sweep.filename or "sweep.yaml"
        submission = scheduler.home.receive(sweep.file, title, archive, folder, most_bytes)
        submission.origin = origin
        scheduler.enqueue(submission, workers, None)
        return views.status(submission)

    @router.get("")
    def list_sweeps() -> list[SweepStatus]:
        """The latest first."""
        return list(map(views.status, scheduler.everything()))

    @router.get("/{name}")
    def status(sweep: Named) -> SweepStatus:
        return views.status(sweep)

    @router.post("/{name}/stop")
    def stop(sweep: Named) -> SweepStatus:
        """Answers once it has stopped."""
        scheduler.stop(sweep)
        return views.status(sweep)

    @router.post("/{name}/resume")
    def resume(
        sweep: Named,
        trials: Annotated[int | None, Query(ge=1, le=_MAX_COUNT)] = None,
        workers: Annotated[int | None, Query(ge=1, le=_MAX_COUNT)] = None,
    ) -> SweepStatus:
        """Queue it again, to finish it or to extend it to `trials` in all."""
        if trials and (folder := scheduler.home.folder(sweep.name)).holds_sweep():
            store.read(folder, histories=False).check_budget(trials)
        scheduler.enqueue(sweep, workers, trials)
        return views.status(sweep)

    @router.get("/{name}/trials", response_model=list[TrialRecord])
    def trials(
        sweep: Named, history: bool = False, format: Literal["json", "csv"] = "json"
    ) -> Response:
        text = tables.trials(views.result(sweep, histories=history), format, history=history)
        return Response(text, media_type=_TYPES[format])

    @router.get("/{name}/logs", response_class=PlainTextResponse)
    def trial_logs(sweep: Named, trial: int | None = None) -> str:
        """What one trial printed, or the end of what each did."""
        return logs.logs(views.result(sweep), trial)

    @router.get("/{name}/best")
    def best(
        sweep: Named,
        top: Top = None,
        format: Literal["json", "yaml", "args"] = "json",
        learner: str | None = None,
        task: str | None = None,
    ) -> Response:
        """The best configuration as a sweep file. A list with `top` or several objectives."""
        text = export.export(export.part(views.result(sweep), learner, task), top, format)
        return Response(text, media_type=_TYPES.get(format, "text/plain"))

    @router.get("/{name}/weights", response_class=Response)
    def weights(sweep: Named, learner: str | None = None, task: str | None = None) -> Response:
        """The winner's, as an .npz archive."""
        result = export.part(views.result(sweep), learner, task)
        return Response(export.weights(result), media_type="application/zip")

    @router.get("/{name}/files")
    def files(
        sweep: Named, top: Top = None, learner: str | None = None, task: str | None = None
    ) -> list[str]:
        """The names of the files that the winner wrote, or with `top` the best few."""
        return list(export.files(export.part(views.result(sweep), learner, task), top))

    @router.get("/{name}/file", response_class=FileResponse)
    def file(
        sweep: Named,
        path: str,
        top: Top = None,
        learner: str | None = None,
        task: str | None = None,
    ) -> FileResponse:
        """One of those files."""
        result = export.part(views.result(sweep), learner, task)
        if (found := export.files(result, top).get(path)) is None:
            raise InputError(f"The winner of {sweep.name} has no file {path}.")
        return FileResponse(found, media_type="application/octet-stream", filename=found.name)

    @router.get("/{name}/report", response_class=HTMLResponse)
    def report(sweep: Named) -> HTMLResponse:
        """One HTML file. While the sweep runs, it reloads itself each minute."""
        return HTMLResponse(views.report(sweep), headers={"Refresh": "60"} if sweep.active else {})

    @router.get("/{name}/records", response_class=Response)
    def records(sweep: Named, offset: Annotated[int, Query(ge=0, le=2**50)] = 0) -> Response:
        """Some megabytes of whole lines of log.jsonl, from byte `offset`. Empty at its end."""
        lines = scheduler.home.folder(sweep.name).read_log(offset)
        return Response(lines, media_type="application/x-ndjson")

    return router
