"""What to say of a call that comes out of order, from another library, or with the wrong kind of argument."""

from collections.abc import Callable, Mapping

from ebbtide._errors import PlanError

__tracebackhide__ = True


def _each(remedies: Mapping[str, str]) -> dict[str, str]:
    return {name: remedy for names, remedy in remedies.items() for name in names.split()}


PACKAGE = _each(
    {
        "from_pandas from_polars from_arrow from_collection from_elements DataFrame": "use et.stream(data)",
        "read_json": "use et.read_jsonl, for files with an object on each line",
        "avg average": "use et.mean",
        "median percentile": "use et.quantile(column, 0.5)",
        "hop hopping rolling": "use et.sliding(size, every=...)",
        "col lit": 'write an expression as SQL text, such as "money * 2"',
    }
)
STREAM = _each(
    {
        "window count_window": "call key_by(...) first, or use window_all or count_window_all",
        "groupby group_by": "use key_by",
        "resample rolling group_by_dynamic": "use key_by(...).window(...) or window_all(...)",
        "sum min max mean count min_by max_by agg aggregate reduce": "call key_by(...) or window_all(...) first",
        "allowed_lateness on_late trigger evictor fill_empty timeline apply process": (
            "call it straight after window(...), before any sum, count or agg"
        ),
        "to_arrow to_list to_pandas to_polars plot late rejected stats latest": "call collect() first",
        "head limit take": "use itertools.islice(stream, 10), or collect()",
        "sort sort_values order_by": "sort the result, as in collect().to_pandas()",
        "execute run show": "use collect(), print() or start()",
        "columns dtypes": "use schema",
        "join": "join windows with et.sql",
        "where": "use filter",
    }
)
GROUPED = _each(
    {
        "avg average": "use mean",
        "median percentile": "use agg(name=et.quantile(column, 0.5))",
        "first last std var quantile count_distinct collect_list": "use it in agg, as in agg(name=et.first(column))",
        "with_event_time with_processing_time": "call it before key_by or window_all",
        "window count_window": "it has a window already; to window its results, first call sum, count or agg",
        "allowed_lateness on_late trigger evictor fill_empty timeline apply process": "call window(...) first",
    }
)
RESULT = _each(
    {
        "collect print show": "it has run already; use print(result) or to_list()",
        "head tail sort sort_values": "convert it with to_pandas() or to_polars()",
        "to_csv to_parquet": "call write_csv or write_parquet on the stream, in place of collect()",
        "columns dtypes": "use schema",
    }
)


def missing(owner: object, title: str, name: str, remedy: str | None) -> AttributeError:
    return AttributeError(f"{title} has no '{name}'{f': {remedy}' if remedy else ''}", name=name, obj=owner)


def column_name(call: str, column: object) -> str:
    if isinstance(column, str):
        return column
    if callable(column):
        remedy = "To compute one, call with_columns or map first"
    else:
        remedy = "For several aggregates, use agg(a=et.sum('a'), b=et.max('b'))"
    raise PlanError(f"{call} takes the name of one column, got {type(column).__name__}. {remedy}")


def check_parameters(call: str, fn: Callable[..., object], *given: str) -> None:
    """Raise unless `fn` can be called with one argument for each of `given`."""
    from annotationlib import Format
    from inspect import isfunction, signature

    if isfunction(fn):
        try:
            signature(fn, follow_wrapped=False, annotation_format=Format.FORWARDREF).bind(*given)
        except TypeError as error:
            raise PlanError(f"{call} calls its function as fn({', '.join(given)}), but: {error}") from None
