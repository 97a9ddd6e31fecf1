"""Fixed polynomials in many variables, compiled to one multiply-add for each term."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numba import types

from sensmap.compiled.lanes import LANES, constant, held, intrinsic, multiply_add

Range = tuple[float, float]
#: For each term, the indices of the variables that it multiplies, and its coefficient.
Terms = Mapping[tuple[int, ...], float]


class Polynomial(NamedTuple):
    terms: Terms
    value_range: Range


def compile_table(
    table: Mapping[str, Any], names: Sequence[str], variables: Sequence[str]
) -> Callable[..., Any]:
    """`compile_polynomials` for these laws of a table that `scripts/calibration` wrote.

    Terms in any but the `variables` are left out. Beyond its measured range a variable is held,
    since a polynomial would run away.
    """
    polynomials = []
    for law in (table["laws"][name] for name in names):
        terms = {
            tuple(sorted(map(variables.index, term.split()))): coefficient
            for term, coefficient in law["terms"].items()
            if set(term.split()) <= set(variables)
        }
        polynomials.append(Polynomial(terms, law["range"]))
    return compile_polynomials(polynomials, dict(enumerate(map(table["features"].get, variables))))


def compile_polynomials(
    polynomials: Sequence[Polynomial], variable_ranges: Mapping[int, Range]
) -> Callable[..., Any]:
    """A function for kernels, from a tuple of vectors to the tuple of the polynomials' values.

    Variables and values are held at the ends of their ranges. NaN becomes the lower end.
    """
    result = types.UniTuple(LANES, len(polynomials))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        variables = {
            index: held(builder, builder.extract_value(args[0], index), *ends)
            for index, ends in variable_ranges.items()
        }
        values = [
            held(builder, _horner(builder, terms, variables), *ends) for terms, ends in polynomials
        ]
        return context.make_tuple(builder, result, values)

    return intrinsic(lambda typing, variables: (result(variables), lower))


def _horner(builder: Any, terms: Terms, variables: Mapping[int, Any]) -> Any:
    """Factor out the variable that most terms have, and so on with what is left."""
    value = constant(terms.get((), 0.0))
    terms = {term: coefficient for term, coefficient in terms.items() if term}
    while terms:
        [(shared, _)] = Counter(index for term in terms for index in term).most_common(1)
        quotient = {}
        for term in [term for term in terms if shared in term]:
            place = term.index(shared)
            quotient[term[:place] + term[place + 1 :]] = terms.pop(term)
        value = multiply_add(
            builder, variables[shared], _horner(builder, quotient, variables), value
        )
    return value
