"""Distribution functions that SQL lacks, from scipy."""

from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow as pa


def _special(name: str, *arguments: pa.Array) -> pa.Array:
    import scipy.special

    values = getattr(scipy.special, name)(
        *(argument.to_numpy(zero_copy_only=False) for argument in arguments)
    )
    return pa.array(values, pa.float64(), from_pandas=True)  # NaN becomes NULL


def t_quantile(degrees: pa.Array, probability: pa.Array) -> pa.Array:
    return _special("stdtrit", degrees, probability)


def t_cdf(degrees: pa.Array, value: pa.Array) -> pa.Array:
    return _special("stdtr", degrees, value)


def chi_square_tail(degrees: pa.Array, value: pa.Array) -> pa.Array:
    return _special("chdtrc", degrees, value)


def beta_cdf(a: pa.Array, b: pa.Array, value: pa.Array) -> pa.Array:
    return _special("betainc", a, b, value)


def register_functions(connection: duckdb.DuckDBPyConnection) -> None:
    functions: tuple[Callable[..., pa.Array], ...] = (t_quantile, t_cdf, chi_square_tail, beta_cdf)
    options: dict[str, Any] = {"return_type": "DOUBLE", "type": "arrow", "null_handling": "special"}
    for function in functions:
        parameters: list[Any] = ["DOUBLE"] * function.__code__.co_argcount
        connection.create_function(function.__name__, function, parameters, **options)
