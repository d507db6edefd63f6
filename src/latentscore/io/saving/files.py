"""Writing and reading a model file."""

import errno
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latentscore._version import __version__
from latentscore.data import limits
from latentscore.data.messages import shown
from latentscore.data.records import exactly, read_fields, require
from latentscore.exceptions import DataWarning, InputError, ModelFileError, warn
from latentscore.io.saving.calibration import (
    SECTIONS,
    calibration_from_dict,
    calibration_to_dict,
)
from latentscore.io.saving.migration import to_format_2
from latentscore.io.saving.values import from_plain
from latentscore.results.calibration import Calibration

FORMAT = "latentscore model"
FORMAT_VERSION = 2
_HEADER = ("format", "format_version", "written_by", "estimator", "options")
_LINE_WIDTH = 150
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode

Make = Callable[[str, dict[str, Any], Calibration], Any]
"""Gives the estimator of this name, options and calibration."""


def write_model(
    name: str, calibration: Calibration, path: str | os.PathLike[str], make: Make
) -> None:
    """Replace the file in one step, so that a failure leaves what was there."""
    target = Path(path).expanduser().resolve()
    # Replacing a file asks only its folder for permission.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    header = (FORMAT, FORMAT_VERSION, __version__, name, calibration.options)
    document = dict(zip(_HEADER, header, strict=True)) | calibration_to_dict(calibration)
    try:
        # A lone surrogate in a name becomes its JSON escape.
        text = _laid_out(document | {"checksum": _checksum(document)})
        content = (text + "\n").encode(errors="backslashreplace")
        _from_document(json.loads(content), make)
    except ValueError as error:
        raise InputError(
            f"This model was not saved, as it could not be loaded again. {error}"
        ) from error
    limits.check_limit("bytes to save", len(content), limits.MAX_FILE_BYTES, "Split the items.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # name the user's file rather than the draft
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _checksum(document: dict[str, Any]) -> int:
    """Of what the scores and their errors rest on, however the file is laid out."""
    numbers = [document[name] for name in ("schema", "model", "population", "covariance")]
    return zlib.crc32(json.dumps(numbers, sort_keys=True).encode())


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a line for each short record or list."""
    flat, inner, is_record = _encode(value), indent + " ", isinstance(value, dict)
    parts = value.values() if is_record else value if isinstance(value, list) else ()
    is_short = len(flat) - 2 * len(parts) <= (_LINE_WIDTH if is_record else _LINE_WIDTH / 2)
    if is_short or not any(isinstance(part, list | dict) for part in parts):
        return flat
    lines = [_laid_out(part, inner) for part in parts]
    if is_record:
        lines = [f"{_encode(key)}: {line}" for key, line in zip(value, lines, strict=True)]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{flat[-1]}"


def read_model(path: str | os.PathLike[str], make: Make) -> Any:
    """What `make` gives for the file's estimator name, options and calibration."""
    document = _parsed(Path(path).expanduser())
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a model that latentscore saved.")
    version = document.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} is in format {version}, from a newer release "
            f"({shown(document.get('written_by'))}). This one reads up to format {FORMAT_VERSION}. "
            "Upgrade latentscore."
        )
    try:
        model = _from_document(document, make)
    except InputError as error:
        raise ModelFileError(f"{path} is damaged. {error}") from error
    if "checksum" in document and document["checksum"] != _checksum(document):
        warn(
            f"{path} has changed since it was saved, so its scores may be wrong. Restore it from a "
            "copy. If it was edited on purpose, take out its field 'checksum'.",
            DataWarning,
        )
    return model


def _from_document(document: dict[str, Any], make: Make) -> Any:
    version = document.get("format_version")
    require(exactly(int, version) >= 1, "format_version", version)
    document = {name: value for name, value in document.items() if name != "checksum"}
    read_fields(document, *_HEADER, *SECTIONS)
    document = to_format_2(document) if version == 1 else document
    calibration = calibration_from_dict(document)
    calibration.options = exactly(dict, document["options"])
    options = {name: from_plain(value) for name, value in calibration.options.items()}
    return make(exactly(str, document["estimator"]), options, calibration)


def _parsed(path: Path) -> Any:
    if (size := path.stat().st_size) > limits.MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} is too large for a model: {size:,} bytes, and the limit is "
            f"{limits.MAX_FILE_BYTES:,}."
        )
    with path.open("rb") as file:
        content = file.read(size or limits.MAX_FILE_BYTES)  # a pipe has no size
    try:
        return json.loads(content, object_pairs_hook=_record, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{path} is damaged, or is not a JSON file: {error}") from error


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    require(len(record) == len(pairs), "record with no field twice", record)
    return record


def _refuse_constant(name: str) -> None:
    require(False, "finite number", name)
