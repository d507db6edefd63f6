"""The errors and warnings that latentscore raises."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

__all__ = [
    "AnchorWarning",
    "BoundaryWarning",
    "ConvergenceWarning",
    "DataWarning",
    "InputError",
    "LatentScoreWarning",
    "LimitError",
    "ModelFileError",
    "NotIdentifiedError",
]

_PACKAGE = str(Path(__file__).parent)
_deliver: ContextVar[Callable[..., None]] = ContextVar("deliver", default=warnings.warn)


class InputError(ValueError):
    """The data or the options cannot be used as given.

    Examples
    --------
    >>> from latentscore import TwoPL
    >>> TwoPL().fit([["no", "yes"], ["yes", "no"]])
    Traceback (most recent call last):
    latentscore.exceptions.InputError: Column 0 holds text with no stated order: ...
    """


class NotIdentifiedError(InputError):
    """The data cannot tell some of the model's parameters apart.

    Examples
    --------
    >>> from latentscore import TwoPL
    >>> TwoPL().fit([[0, 1], [1, 0]])
    Traceback (most recent call last):
    latentscore.exceptions.NotIdentifiedError: 'theta' is not identified: ...
    """


class LimitError(InputError):
    """The input is past one of the documented limits.

    Examples
    --------
    >>> from latentscore import MixedPCM
    >>> MixedPCM(n_classes=50).fit([[0, 1], [1, 0]])
    Traceback (most recent call last):
    latentscore.exceptions.LimitError: Too many classes: 50, and the limit is 20. ...
    """


class ModelFileError(InputError):
    """A saved model is damaged, too large, or from a newer release.

    Examples
    --------
    >>> import latentscore
    >>> latentscore.load(latentscore.__file__)
    Traceback (most recent call last):
    latentscore.exceptions.ModelFileError: ... is damaged, or is not a JSON file: ...
    """


class LatentScoreWarning(UserWarning):
    """Base of every latentscore warning.

    Examples
    --------
    >>> import warnings
    >>> from latentscore import TwoPL, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> with warnings.catch_warnings(action="ignore", category=LatentScoreWarning):
    ...     model = TwoPL().fit(X.assign(constant=1))
    """


class DataWarning(LatentScoreWarning):
    """Something in the data was left out, or looks miscoded.

    Examples
    --------
    >>> import warnings
    >>> from latentscore import TwoPL, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> with warnings.catch_warnings(action="error", category=DataWarning):
    ...     TwoPL().fit(X.assign(constant=1))
    Traceback (most recent call last):
    latentscore.exceptions.DataWarning: Left out because everyone gave the same answer...
    """


class ConvergenceWarning(LatentScoreWarning):
    """A fit stopped before it reached the optimum, or short of full accuracy.

    Examples
    --------
    >>> import warnings
    >>> from latentscore import TwoPL, simulate
    >>> with warnings.catch_warnings(action="error", category=ConvergenceWarning):
    ...     TwoPL(max_iter=1).fit(simulate.pooled_studies(random_state=0).X)
    Traceback (most recent call last):
    latentscore.exceptions.ConvergenceWarning: The fit did not converge in 1 iterations...
    """


class BoundaryWarning(LatentScoreWarning):
    """An estimate ran to the edge of its range, such as a variance at zero, or needed a prior.

    Examples
    --------
    >>> import warnings
    >>> from latentscore import TwoPL, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> with warnings.catch_warnings(action="error", category=BoundaryWarning):
    ...     TwoPL().fit(X.assign(again=X["item1"]))
    Traceback (most recent call last):
    latentscore.exceptions.BoundaryWarning: The data do not determine the loading of ...
    """


class AnchorWarning(LatentScoreWarning):
    """Common items have drifted, or rival sets of DIF-free items fit about equally well.

    Examples
    --------
    >>> import warnings
    >>> from latentscore import MNLFA, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> with warnings.catch_warnings(action="error", category=AnchorWarning):
    ...     model = MNLFA(anchors=["item1", "item6"]).fit(sample.X, sample.covariates)
    """


def warn(message: str, category: type[LatentScoreWarning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    _deliver.get()(message, category, stacklevel=level)


@contextmanager
def warnings_sent_to(deliver: Callable[..., None]) -> Iterator[None]:
    """Replace `warnings.warn` for this thread's warnings, as a worker must to reach the user."""
    token = _deliver.set(deliver)
    try:
        yield
    finally:
        _deliver.reset(token)
