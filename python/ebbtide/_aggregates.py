"""The aggregates that `agg` takes. All skip nulls."""

from ebbtide._core import Aggregate
from ebbtide._recipe import recorded

__tracebackhide__ = True


@recorded
def sum(column: str) -> Aggregate:
    """The total. Integers are summed in 64 bits and raise `DataError` on overflow; decimals stay exact.

    >>> by_minute.agg(total=et.sum("money")).select("total").print()
    +I[20.0]
    """
    return Aggregate("sum", column)


@recorded
def min(column: str) -> Aggregate:
    """The smallest value.

    >>> by_minute.agg(least=et.min("money")).select("least").print()
    +I[2.0]
    """
    return Aggregate("min", column)


@recorded
def max(column: str) -> Aggregate:
    """The largest value.

    >>> by_minute.agg(most=et.max("money")).select("most").print()
    +I[6.0]
    """
    return Aggregate("max", column)


@recorded
def mean(column: str) -> Aggregate:
    """The average, always as a float.

    >>> by_minute.agg(average=et.mean("money")).select("average").print()
    +I[4.0]
    """
    return Aggregate("mean", column)


@recorded
def count(column: str | None = None) -> Aggregate:
    """The number of rows or, given a column, of its values that are not null.

    >>> by_minute.agg(n=et.count()).select("n").print()
    +I[5]
    """
    return Aggregate("count", column)


@recorded
def count_distinct(column: str) -> Aggregate:
    """The exact number of different values.

    >>> by_minute.agg(users=et.count_distinct("uid")).select("users").print()
    +I[2]
    """
    return Aggregate("count_distinct", column)


@recorded
def first(column: str) -> Aggregate:
    """The value that arrived first, whatever its event time.

    >>> by_minute.agg(opener=et.first("uid")).select("opener").print()
    +I[ann]
    """
    return Aggregate("first", column)


@recorded
def last(column: str) -> Aggregate:
    """The value that arrived last, whatever its event time.

    >>> by_minute.agg(closer=et.last("uid")).select("closer").print()
    +I[bob]
    """
    return Aggregate("last", column)


@recorded
def std(column: str) -> Aggregate:
    """The sample standard deviation. It is null for fewer than two values.

    >>> by_minute.agg(spread=et.std("money")).select("spread").collect()
        spread
    1.58113883
    """
    return Aggregate("std", column)


@recorded
def var(column: str) -> Aggregate:
    """The sample variance. It is null for fewer than two values.

    >>> by_minute.agg(spread=et.var("money")).select("spread").print()
    +I[2.5]
    """
    return Aggregate("var", column)


@recorded
def quantile(column: str, q: float) -> Aggregate:
    """The exact quantile `q`, from 0 to 1, interpolated linearly between the two nearest values.

    >>> by_minute.agg(median=et.quantile("money", 0.5)).select("median").print()
    +I[4.0]
    """
    return Aggregate.quantile(column, q)


@recorded
def collect_list(column: str) -> Aggregate:
    """The values as a list, in order of arrival.

    >>> by_minute.agg(amounts=et.collect_list("money")).select("amounts").collect().to_list()
    [{'amounts': [5.0, 3.0, 2.0, 4.0, 6.0]}]
    """
    return Aggregate("collect_list", column)
