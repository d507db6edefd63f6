"""All that is known about a fit, except its people, as plain JSON types."""

import base64
import binascii
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.records import exactly, read_each, read_fields, read_real, require
from latentscore.exceptions import InputError
from latentscore.inference.covariance import Uncertainty
from latentscore.inference.tiled import Tiled
from latentscore.io.banks import check_values
from latentscore.io.saving.model import model_from_dict, model_to_dict, read_array
from latentscore.io.saving.values import from_plain, to_plain
from latentscore.model import Model, Population
from latentscore.results.calibration import Calibration, FitStatistics
from latentscore.results.summary import ERRORS, SCALES

SECTIONS = ("scale", "statistics", "schema", "model", "population", "reports", "covariance")
# Millions of numbers are slow to spell out, and nobody reads them.
_MOST_SPELLED_ROWS = 300
_FARTHEST = 1e140


def calibration_to_dict(calibration: Calibration) -> dict[str, Any]:
    statistics, population = calibration.statistics, calibration.population
    return {
        "scale": calibration.scale_rule,
        "statistics": statistics and {k: to_plain(v, k) for k, v in statistics._asdict().items()},
        "schema": calibration.schema.to_dict(),
        "model": model_to_dict(calibration.model),
        "population": {name: part.tolist() for name, part in population._asdict().items()},
        "reports": {name: to_plain(table, name) for name, table in calibration.reports.items()},
        "covariance": _covariance_to_dict(calibration),
    }


def _covariance_to_dict(calibration: Calibration) -> dict[str, Any] | None:
    if not (uncertainty := calibration.uncertainty_if_any()):
        return None
    covariance, undetermined = uncertainty
    if isinstance(covariance, Tiled):
        parts = {
            "tiles": _as_text(covariance.entries),
            "roots": [*map(_as_text, covariance.roots.T.copy())],
        }
        return {"undetermined": np.flatnonzero(undetermined).tolist()} | parts
    rows = np.flatnonzero(np.diagonal(covariance))
    lower: Any = [covariance[row, rows[: k + 1]] for k, row in enumerate(rows)]
    if len(rows) > _MOST_SPELLED_ROWS:
        lower = _as_text(np.concatenate(lower))
    else:
        lower = [part.tolist() for part in lower]
    return {
        "rows": rows.tolist(),
        "undetermined": np.flatnonzero(undetermined).tolist(),
        "lower_triangle": lower,
    }


def _as_text(numbers: np.ndarray) -> str:
    return base64.b64encode(numbers.astype("<f8", copy=False).data).decode()


def _from_text(text: Any, length: int) -> np.ndarray:
    try:
        packed = base64.b64decode(exactly(str, text).encode(errors="replace"), validate=True)
    except binascii.Error as error:
        raise InputError(f"The covariance is not valid base64: {error}.") from error
    require(len(packed) == 8 * length, "covariance length", len(packed))
    return np.frombuffer(packed, "<f8")


def calibration_from_dict(saved: dict[str, Any]) -> Calibration:
    require(exactly(str, saved["scale"]) in SCALES, "scale", saved["scale"])
    schema = Schema.from_dict(saved["schema"])
    model = model_from_dict(saved["model"], schema)
    statistics = None if saved["statistics"] is None else _statistics(saved["statistics"])
    check_values(model, schema, is_fitted=statistics is not None)
    covariance = saved["covariance"]
    return Calibration(
        schema,
        model,
        _population(saved["population"], model),
        saved["scale"],
        statistics,
        reports={
            name: _report(name, table) for name, table in exactly(dict, saved["reports"]).items()
        },
        known_uncertainty=None if covariance is None else _covariance(covariance, model),
    )


def _statistics(saved: Any) -> FitStatistics:
    loglik, error, n, factor, n_params, n_iter, converged, errors, n_clusters = read_fields(
        saved, *FitStatistics._fields
    )
    require(read_real(n) > 0 and read_real(factor) > 0, "sample size", n)
    require(exactly(str, errors) in ERRORS, "kind of standard error", errors)
    counts = exactly(int, n_params), exactly(int, n_iter), exactly(int, n_clusters)
    require(all(0 <= count < 2**63 for count in counts), "count", counts)
    loglik, error, converged = read_real(loglik), read_real(error), exactly(bool, converged)
    return FitStatistics(loglik, error, n, factor, n_params, n_iter, converged, errors, n_clusters)


def _population(saved: Any, model: Model) -> Population:
    shape = (model.n_classes, len(model.dimensions), len(model.dimensions))
    parts = read_fields(saved, "shares", "means", "covariances")
    shares, means, covariances = (
        read_array(part, shape[:rank], "population") for rank, part in enumerate(parts, 1)
    )
    require((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6, "list of shares", parts[0])
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        require(False, "population covariance", parts[2])
    require(abs(means).max() < _FARTHEST and covariances.max() < _FARTHEST**2, "population", saved)
    return Population(shares, means, covariances)


def _report(name: str, saved: Any) -> pd.DataFrame:
    table = from_plain(saved)
    is_sound = isinstance(table, pd.DataFrame) and table.columns.is_unique
    if is_sound and name == "starts":
        is_sound = "reached_best" in table and table["reached_best"].dtype == bool
    elif is_sound and name == "not_estimable":
        is_sound = list(table) == ["item", "term"]
    elif is_sound and name == "shared_marks":
        is_sound = list(table) == ["facet", "variance", "absorbed"] and not table.empty
    require(is_sound, f"table for the report {name!r}", saved)
    return table


def _covariance(saved: Any, model: Model) -> Uncertainty:
    size = len(model.table)
    if isinstance(saved, dict) and "tiles" in saved:
        undetermined, tiles, roots = read_fields(
            {"roots": []} | saved, "undetermined", "tiles", "roots"
        )
        tiled = Tiled(model.table)
        tiled.entries[:] = _from_text(tiles, len(tiled.entries))
        tiled.roots = np.reshape([_from_text(x, size) for x in exactly(list, roots)], (-1, size)).T
        require(bool(np.isfinite(np.append(tiled.entries, tiled.roots)).all()), "covariance", tiles)
        return Uncertainty(tiled, np.isin(np.arange(size), _row_numbers(undetermined, size)))
    rows, undetermined, lower = read_fields(saved, "rows", "undetermined", "lower_triangle")
    rows, undetermined = _row_numbers(rows, size), _row_numbers(undetermined, size)
    if isinstance(lower, str):
        numbers = _from_text(lower, len(rows) * (len(rows) + 1) // 2)
        parts = np.split(numbers, np.cumsum(range(1, len(rows) + 1)))[:-1]
    else:
        require(len(exactly(list, lower)) == len(rows), "covariance", lower)
        parts = [read_array(part, (k,), "row of the covariance") for k, part in enumerate(lower, 1)]
    covariance = np.zeros((size, size))
    for row, part in zip(rows, parts, strict=True):
        require(np.isfinite(part).all(), "row of the covariance", row)
        covariance[row, rows[: len(part)]] = covariance[rows[: len(part)], row] = part
    return Uncertainty(covariance, np.isin(np.arange(size), undetermined))


def _row_numbers(saved: Any, size: int) -> np.ndarray:
    numbers = read_each(saved, partial(exactly, int), size)
    require(list(numbers) == sorted({n for n in numbers if 0 <= n < size}), "list of rows", saved)
    return np.array(numbers, dtype=int)
