"""A progress bar that appears only once a fit has taken a while, and never in a log."""

import time
from typing import Any

from latentscore.terminal import is_watched

_QUIET_SECONDS = 3.0


class Progress:
    """Counts passes over the data. Use it as a context, so that an interrupt closes the bar."""

    def __init__(self, label: str) -> None:
        self._label, self._passes = label, 0
        self._started: float | None = None
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, loglik: float) -> None:
        self._passes += 1
        # Timed from the end of the first pass, which may include compilation.
        self._started = self._started or time.monotonic()
        if self._bar is None and time.monotonic() - self._started > _QUIET_SECONDS and is_watched():
            from tqdm import tqdm

            self._bar = tqdm(desc=self._label, unit=" passes", initial=self._passes, leave=False)
        elif self._bar is not None:
            self._bar.set_postfix_str(f"log-likelihood {loglik:,.2f}", refresh=False)
            self._bar.update()
