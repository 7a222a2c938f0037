"""How loops over arrays are compiled."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import IndexDataCacheFile
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Division follows NumPy: it never raises."""
    compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    name = f"{function.__module__}.{function.__name__}"
    sources = _sources(function.__module__.rpartition(".")[0])
    compiled._cache._cache_file = _NamedFiles(compiled.stats.cache_path, name, sources)
    # Numba would send it to a Spark task as code, which is compiled anew. Its name finds the cache.
    compiled.__reduce_ex__ = lambda _: function.__qualname__
    return cast(F, compiled)


class _NamedFiles(IndexDataCacheFile):
    """Machine code, in files that are named by all that it depends on.

    Numba would number the files and keep an index. Workers that compile at once, or a kill after
    an upgrade, then leave an entry that leads to the code of other types or another version.
    """

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((self._version, self._source_stamp, key)).encode())
        return str(self._data_name(int.from_bytes(digest.digest()[:12])))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))


@functools.cache
def _sources(package: str) -> str:
    """A kernel's code includes that of the kernels it calls, from any file of the package."""
    files = (file for file in resources.files(package).iterdir() if file.name.endswith(".py"))
    return hashlib.sha256(b"".join(sorted(file.read_bytes() for file in files))).hexdigest()


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, given[0]).data, given[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read_and_keep = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind),
            [builder.bitcast(address, cgutils.voidptr_t), *to_read_and_keep],
        )

    return numba.void(array, numba.int64), emit


# In a kernel, starts to bring `array.flat[index]` into the cache. The index may be out of range.
prefetch = cast(Callable[[Array, Any], None], intrinsic(_prefetch))
