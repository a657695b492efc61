"""All that differs between polars, DuckDB and Spark. Everything else is written in narwhals."""

import narwhals
from narwhals import dependencies

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import SIZE, Engine, EpochUnit, Lazy, Native, SizedFrame

__all__ = ["SIZE", "Engine", "EpochUnit", "Lazy", "Native", "SizedFrame", "engine_of"]

require_version("Encoding on an engine", "narwhals", narwhals.__version__, "2.30")


def engine_of(native: Native) -> Engine:
    """Return the engine of a user's lazy frame.

    A backend is imported only when a frame shows that its library is installed.
    """
    if dependencies.is_polars_lazyframe(native):
        from meanfold.engines.lazy.backends.polars import PolarsEngine

        return PolarsEngine()
    if dependencies.is_duckdb_relation(native):
        from meanfold.engines.lazy.backends.duckdb import DuckDBEngine

        return DuckDBEngine(native)
    from meanfold.engines.lazy.backends.spark import SparkEngine

    return SparkEngine(native)
