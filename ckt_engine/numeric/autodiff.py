"""A reverse-mode differentiable array: enough to get exact gradients from a rule's own code.

It covers elementwise arithmetic, comparisons, `where`, and numpy's exp, log and the like.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ckt_engine.numeric.arrays import Floats

Pullback = Callable[..., Any]
Row = dict[int, Any]
"""Derivatives by column, without those that are always 0."""

_SERIALS = itertools.count()
_WORTH_A_HUB = 4

# For each function and argument: (gradient of the result, result, *arguments) -> gradient.
_PULLBACKS: dict[Any, tuple[Pullback | None, ...]] = {
    np.add: (lambda g, r, a, b: g, lambda g, r, a, b: g),
    np.subtract: (lambda g, r, a, b: g, lambda g, r, a, b: -g),
    np.multiply: (lambda g, r, a, b: g * b, lambda g, r, a, b: g * a),
    np.true_divide: (lambda g, r, a, b: g / b, lambda g, r, a, b: -g * r / b),
    np.power: (lambda g, r, a, b: g * b * a ** (b - 1), lambda g, r, a, b: g * r * np.log(a)),
    np.minimum: (lambda g, r, a, b: g * (a <= b), lambda g, r, a, b: g * (a > b)),
    np.maximum: (lambda g, r, a, b: g * (a >= b), lambda g, r, a, b: g * (a < b)),
    np.negative: (lambda g, r, a: -g,),
    np.positive: (lambda g, r, a: g,),
    np.absolute: (lambda g, r, a: g * np.sign(a),),
    np.square: (lambda g, r, a: 2 * g * a,),
    np.sqrt: (lambda g, r, a: g / (2 * r),),
    np.exp: (lambda g, r, a: g * np.minimum(r, 1e300),),  # After an overflow, g is 0.
    np.expm1: (lambda g, r, a: g * (r + 1),),
    np.log: (lambda g, r, a: g / a,),
    np.log1p: (lambda g, r, a: g / (1 + a),),
    np.tanh: (lambda g, r, a: g * (1 - r * r),),
    np.clip: (lambda g, r, a: g * (r == a),),
    np.where: (None, lambda g, r, c, a, b: g * c, lambda g, r, c, a, b: g * np.logical_not(c)),
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


class Var(NDArrayOperatorsMixin):
    """An array of values that remembers how it was computed."""

    __slots__ = ("_arguments", "_function", "_serial", "value")

    def __init__(self, value: Any, function: Any = None, arguments: Sequence[Any] = ()) -> None:
        self.value = value
        self._function = function
        self._arguments = arguments
        self._serial = next(_SERIALS)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # `x += y` arrives with `out`; the result is a new number, as it is for floats.
        if method != "__call__" or any(type(out) is not Var for out in options.get("out", ())):
            return NotImplemented
        if ufunc in _COMPARISONS:
            return ufunc(*map(value_of, inputs))
        return _apply(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _clipped(*args, **kwargs) if function is np.clip else _apply(function, args)

    def clip(self, low: float, high: float) -> "Var":
        return Var(np.clip(self.value, low, high), np.clip, [self])

    def __bool__(self) -> bool:
        raise TypeError("a differentiable number has no truth value: branch with where()")


def value_of(number: Any) -> Any:
    return number.value if type(number) is Var else number


def gradients(seeded: Iterable[tuple[Any, Any]], inputs: Sequence[Var]) -> list[Floats]:
    """The gradient of the sum of `output * seed`, over the (output, seed) pairs, for each input."""
    found = _pulled_back(seeded, stops=())
    return [np.broadcast_to(found.get(id(x), (x, 0.0))[1], np.shape(x.value)) for x in inputs]


def jacobian(outputs: Sequence[Any], inputs: Sequence[Var]) -> list[Row]:
    """Each output's derivatives, in time and space that follow the length of the calculation.

    A *hub* is a number that many inputs go into and many outputs come from, such as a product over
    all of them. It is not multiplied out: it gets a column, after those of the inputs, and a row,
    after those of the outputs. A hub's row has inputs alone.
    """
    shared = _shared(outputs)
    reached = [_pulled_back([(output, 1.0)], shared) for output in outputs]
    uses = Counter(key for found in reached for key in found)
    column = {id(x): at for at, x in enumerate(inputs)}
    through: dict[int, Row] = {}
    rows: list[Row] = []
    hubs: list[Row] = []
    for found in reached:
        row: Row = {}
        rows.append(row)
        for key, (number, slope) in found.items():
            if key not in column and key not in through:
                leaves = _pulled_back([(number, 1.0)], stops=()).items()
                through[key] = {column[leaf]: inner for leaf, (_, inner) in leaves}
                if (uses[key] - 1) * (len(leaves) - 1) > _WORTH_A_HUB:
                    column[key] = len(column)
                    hubs.append(through[key])
            terms = {column[key]: slope} if key in column else _times(slope, through[key])
            for at, term in terms.items():
                row[at] = row[at] + term if at in row else term
    return rows + hubs


def _times(factor: Any, row: Row) -> Row:
    return {at: factor * slope for at, slope in row.items()}


def _shared(outputs: Sequence[Any]) -> set[int]:
    """The numbers at which the calculation of an output meets that of another."""
    owner: dict[int, int] = {}
    shared: set[int] = set()
    for at, output in enumerate(outputs):
        waiting = [output]
        while waiting:
            if type(number := waiting.pop()) is not Var or id(number) in shared:
                continue
            if id(number) not in owner:
                owner[id(number)] = at
                waiting += number._arguments
            elif owner[id(number)] != at:
                shared.add(id(number))
    return shared


def _pulled_back(
    seeded: Iterable[tuple[Any, Any]], stops: Container[int]
) -> dict[int, tuple[Var, Any]]:
    """By id, each input or stop that the gradient reaches, with what reaches it."""
    found: dict[int, tuple[Var, Any]] = {}
    waiting: list[tuple[int, int]] = []

    def pass_on(number: Var, gradient: Any) -> None:
        if (key := id(number)) in found:
            gradient = found[key][1] + gradient
        elif number._function and key not in stops:
            heapq.heappush(waiting, (-number._serial, key))
        found[key] = number, gradient

    for output, seed in seeded:
        if type(output) is Var:
            pass_on(output, seed)
    while waiting:  # Newest first: all that was computed from a number has then had its turn.
        number, gradient = found.pop(heapq.heappop(waiting)[1])
        values = [value_of(argument) for argument in number._arguments]
        for argument, pullback in zip(number._arguments, _PULLBACKS[number._function], strict=True):
            if type(argument) is Var and pullback:
                pass_on(argument, pullback(gradient, number.value, *values))
    return found


def _clipped(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    """`np.clip`, with its bounds under either of their names. They may be differentiable too."""
    for limit, bounds in (np.maximum, [a_min, min]), (np.minimum, [a_max, max]):
        for bound in bounds:
            a = a if bound is None else limit(a, bound)
    return a


def _apply(function: Any, arguments: Sequence[Any]) -> Any:
    if function not in _PULLBACKS:
        return NotImplemented
    return Var(function(*map(value_of, arguments)), function, arguments)
