"""A saved model behind HTTP: parsing and printing only."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.support.wording import option

__all__ = ["create_app"]

MAX_ROWS, MAX_BYTES = 1_000, 8 * 2**20


def create_app(
    path: str | PathLike[str],
    *,
    token: str | None = None,
    max_rows: int = MAX_ROWS,
    max_bytes: int = MAX_BYTES,
    allowed_hosts: Iterable[str] | None = None,
    class_names: Sequence[str] | None = None,
) -> Any:
    """The ASGI application that `plainnet serve` runs, for your own server or to mount in another.

    Parameters
    ----------
    path : str or path
        A model file.
    token : str, optional
        Every route but `/` and `/health` then needs it as a bearer token.
    max_rows, max_bytes : int
        The most in one request. Over 1,000 rows, the limits on a request's work rise in proportion.
    allowed_hosts : list of str, optional
        Refuse a request whose Host header names none of these, or a loopback address. By default any will do.
    class_names : list of str, optional
        What the page calls the classes, in the order of `classes_`.
    """
    require_extra("serve", "starlette", "prometheus_client")
    from plainnet.model.file import FORECASTER, OpenedFile
    from plainnet.serve.access import Access
    from plainnet.serve.app import Application
    from plainnet.serve.description import describe_api, describe_model
    from plainnet.serve.forecasts import ForecastService
    from plainnet.serve.page.forecast_form import ForecastForm
    from plainnet.serve.page.row_form import RowForm
    from plainnet.serve.service import Service

    file, guarded, access = OpenedFile(Path(path)), bool(token), Access(token, allowed_hosts)
    if file.estimator == FORECASTER:
        require(class_names is None, f"{option('class_names')} is for a classifier.")
        forecasts = ForecastService(file, max_rows, max_bytes)
        about, api = forecasts.describe(), forecasts.describe_api(guarded)
        return Application(forecasts, ForecastForm(forecasts), about, api, access).asgi
    rows = Service(file, max_rows, max_bytes)
    about, api = describe_model(rows), describe_api(rows, guarded)
    return Application(rows, RowForm(rows, about, class_names), about, api, access).asgi
