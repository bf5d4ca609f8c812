"""A reverse-mode differentiable array: enough to get exact gradients from a rule's own code.

It covers elementwise arithmetic, comparisons, `where`, and numpy's exp, log and the like.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ckt_engine.numeric.arrays import Floats

Pullback = Callable[..., Any]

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
    np.exp: (lambda g, r, a: g * r,),
    np.expm1: (lambda g, r, a: g * (r + 1),),
    np.log: (lambda g, r, a: g / a,),
    np.log1p: (lambda g, r, a: g / (1 + a),),
    np.tanh: (lambda g, r, a: g * (1 - r * r),),
    np.where: (None, lambda g, r, c, a, b: g * c, lambda g, r, c, a, b: g * np.logical_not(c)),
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


class Var(NDArrayOperatorsMixin):
    """An array of values that remembers how it was computed."""

    __slots__ = ("_arguments", "_depth", "_function", "value")

    def __init__(self, value: Any, function: Any = None, arguments: Sequence[Any] = ()) -> None:
        self.value = value
        self._function = function
        self._arguments = arguments
        self._depth: int = max((a._depth + 1 for a in arguments if type(a) is Var), default=0)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # `x += y` arrives with `out`; the result is a new number, as it is for floats.
        if method != "__call__" or any(type(out) is not Var for out in options.get("out", ())):
            return NotImplemented
        if ufunc in _COMPARISONS:
            return ufunc(*map(value_of, inputs))
        return _apply(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.clip and len(args) == 3:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        return _apply(function, args)

    def __bool__(self) -> bool:
        raise TypeError("a differentiable number has no truth value: branch with where()")


def value_of(number: Any) -> Any:
    return number.value if type(number) is Var else number


def gradients(seeded: Iterable[tuple[Any, Any]], inputs: Sequence[Var]) -> list[Floats]:
    """The gradient of the sum of `output * seed`, over the (output, seed) pairs, for each input."""
    found: dict[int, Any] = {}
    waiting: dict[int, list[Var]] = {}

    def pass_on(number: Var, gradient: Any) -> None:
        if id(number) in found:
            found[id(number)] = found[id(number)] + gradient
        else:
            found[id(number)] = gradient
            waiting.setdefault(number._depth, []).append(number)

    for output, seed in seeded:
        if type(output) is Var:
            pass_on(output, seed)
    # Deepest first: by then, all that was computed from a number has passed its gradient on.
    depths = range(max(waiting, default=0), 0, -1)
    for number in itertools.chain.from_iterable(waiting.pop(depth, ()) for depth in depths):
        gradient = found.pop(id(number))
        values = [value_of(argument) for argument in number._arguments]
        for argument, pullback in zip(number._arguments, _PULLBACKS[number._function], strict=True):
            if type(argument) is Var and pullback:
                pass_on(argument, pullback(gradient, number.value, *values))
    return [np.broadcast_to(found.get(id(x), 0.0), np.shape(x.value)) for x in inputs]


def _apply(function: Any, arguments: Sequence[Any]) -> Any:
    if function not in _PULLBACKS:
        return NotImplemented
    return Var(function(*map(value_of, arguments)), function, arguments)
