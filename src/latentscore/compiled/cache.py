"""numba's cache on disk, made so that its failure costs a compilation and nothing more."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


class ForgivingCache(FunctionCache):
    """Treats what it cannot read as absent, and goes on if it cannot write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Without first loading the compiler, which takes longer than all kernels do."""
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):
    """Stores code with a checksum, as damaged machine code would crash the process, and with its
    key, as an index that was written without its data may point to other code."""

    def save(self, key: Any, data: Any) -> None:
        entry = dumps((key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        # A damaged pickle can raise anything.
        with suppress(Exception):
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                saved_key, data = pickle.loads(entry)
                return data if saved_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}
