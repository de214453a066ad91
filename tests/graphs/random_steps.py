"""Random steps, drawn from all the operations that the compiler takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from ftrnn import nn

SYSTEMS = 3
_SIZES = [0, 1e-300, 1e-20, 0.1, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 40, 710, 1000, 1e17, 1e160, np.inf]
AWKWARD = np.array([*_SIZES, *(-x for x in _SIZES[1:]), np.nan])
TABLE = np.array([[0, 1], [-np.inf, 2], [3, np.inf]])


@dataclass(frozen=True)
class Operation:
    """`build` takes two matrices of one shape, and gives a third.

    The reference `scan` runs without rewrites. Where it would need one, it gets the `stable` form.
    """

    build: Callable
    stable: Callable | None = None
    positive: bool = False  # defined, or smooth, only for positive arguments


def unary(function, **options):
    return Operation(lambda x, y: function(x), **options)


def whole(x, limit=100, dtype="int64"):
    """Casting NaN or a huge number to an integer is undefined."""
    return pt.where(abs(x) < limit, x, 1).astype(dtype)


def index(x):
    return whole(x[:, 0], 3)


def column(x):
    return x[:, 0, None]


def beside(x, y):
    return pt.stack([x, y, 0.5 * x], 1)


def chosen(x, y):
    return beside(x, y)[pt.arange(x.shape[0]), index(y)]


def outer(x, y):
    return x[:, :, None] * y[:, None]


_ANYWHERE = (
    "abs floor ceil trunc sign exp exp2 expm1 tanh sigmoid softplus sin cos tan sinh cosh arctan arcsinh"
)
OPERATIONS = {
    **{x: unary(getattr(pt, x)) for x in [*_ANYWHERE.split(), "neg", "sqr", "isnan", "isinf", "identity"]},
    **{
        x: unary(getattr(pt, x), positive=True)
        for x in ("sqrt", "log", "log1p", "log2", "log10", "reciprocal")
    },
    **{x: Operation(getattr(pt, x)) for x in ("add", "sub", "mul", "maximum", "minimum", "second")},
    **{x: Operation(getattr(pt, x)) for x in ("lt", "le", "gt", "ge", "eq", "neq")},
    **{x: Operation(getattr(pt, x), positive=True) for x in ("true_div", "pow", "mod", "int_div")},
    "mod 0.1": unary(lambda x: x % 0.1),
    "int_div 0.1": unary(lambda x: x // 0.1),
    "cube": unary(lambda x: x**3),
    "round to even": unary(pt.round),
    "round away": unary(lambda x: pt.round(x, "half_away_from_zero")),
    "clip": Operation(lambda x, y: pt.clip(x, -1, abs(y))),
    "where": Operation(lambda x, y: pt.where(x > 0.2, x, y)),
    "logic": Operation(lambda x, y: ((x > 0) & ~(y > 1) | (y < -1)) ^ x.astype("bool")),
    "integer division": Operation(lambda x, y: whole(x) // (2 * whole(y) + 1) + whole(x) % -3),
    "narrow integers": Operation(
        lambda x, y: whole(x, dtype="int8") * 100 + (abs(whole(y)).astype("uint8") * np.uint8(3))
    ),
    "log sigmoid": unary(lambda x: pt.log(pt.sigmoid(400 * x)), stable=lambda x, y: -pt.softplus(-400 * x)),
    "log(1 + exp)": unary(lambda x: pt.log(1 + pt.exp(400 * x)), stable=lambda x, y: pt.softplus(400 * x)),
    "log(1 - exp)": unary(
        lambda x: pt.log(1 - pt.exp(-x)), stable=lambda x, y: pt.log1mexp(-x), positive=True
    ),
    "log1mexp": unary(lambda x: pt.log1mexp(-x), positive=True),
    "log softplus": unary(lambda x: pt.log(pt.softplus(20 * pt.tanh(x) - 20))),
    "look-up": Operation(lambda x, y: y * pt.arctan(column(pt.as_tensor(TABLE)[index(x)]))),
    "look-up by two": Operation(
        lambda x, y: y + pt.tanh(pt.as_tensor(TABLE)[index(x), index(y) % 2])[:, None]
    ),
    "look-up in the data": Operation(chosen),
    "set by index": Operation(lambda x, y: chosen(x, y).set(-y)[:, 1]),
    "add by index": Operation(lambda x, y: chosen(x, y).inc(x)[:, 1]),
    "set a slice": Operation(lambda x, y: x[:, -1].set(y[:, 0])),
    "add at repeated indices": Operation(lambda x, y: x[:, [0, 0]].inc(y[:, [-1, 0]])),
    "reverse": unary(lambda x: x[:, ::-1]),
    "join and slice": Operation(lambda x, y: pt.concatenate([x, y], 1)[:, 1::2]),
    "reshape": Operation(lambda x, y: beside(x, y).reshape((x.shape[0], -1))[:, ::3]),
    "repeat": unary(lambda x: x.repeat(2, 1)[:, : x.shape[1]]),
    "diagonal": Operation(lambda x, y: pt.diagonal(outer(x, y), axis1=1, axis2=2)),
    "matrix product": Operation(lambda x, y: (outer(abs(x), abs(y)) @ abs(x)[:, :, None])[:, :, 0]),
    "einsum": Operation(lambda x, y: pt.einsum("wi,wj->wi", x, abs(y))),
    "sum and mean": Operation(lambda x, y: abs(x).sum(1, keepdims=True) + abs(beside(x, y)).mean(1)),
    "max and min": Operation(lambda x, y: beside(x, y).max(1) * y.min(1, keepdims=True)),
    "any and all": Operation(lambda x, y: (beside(x, y) > 0).any(1) * 2.0 + beside(x, y).all(1)),
    "softmax": Operation(lambda x, y: pt.special.softmax(beside(x, y), axis=1)[:, 1]),
    "log softmax": Operation(lambda x, y: pt.special.log_softmax(beside(x, y), axis=1)[:, 1]),
    # `scan` refuses a broadcast that the types do not declare.
    "broadcast a slice": Operation(lambda x, y: x[:, :1] * y, stable=lambda x, y: column(x) * y),
    "broadcast in a mean": Operation(
        lambda x, y: abs(x[:, :1] * y).mean(1, keepdims=True) + abs(y),
        stable=lambda x, y: abs(column(x) * y).mean(1, keepdims=True) + abs(y),
    ),
}


def deal(hands, seed):
    """All the operations' names, shuffled into so many lists."""
    names = np.random.default_rng(seed).permutation(list(OPERATIONS)).tolist()
    return [names[at::hands] for at in range(hands)]


class RandomStep:
    """Each operation is used twice: on columns of its own with awkward values, and in the state's update.

    A row is `width` ordinary columns, then the two awkward operands of each operation. The output has
    each operation's result on those.
    """

    def __init__(self, names, width, rng, systems=SYSTEMS):
        self.names, self.width = names, width
        self._operands = [rng.integers(max(at - 2, 0), at + 2, 2) for at in range(len(names))]
        self.matrix = nn.parameter(rng.standard_normal((width, width)) / width, "matrix")
        self._shapes = [[(), (1,), (width,)][rng.integers(3)] for _ in names]
        self._shifts = [
            nn.parameter(rng.standard_normal(x), f"shift{at}") for at, x in enumerate(self._shapes)
        ]
        self.own = nn.parameter(rng.standard_normal((systems, width)), "own", per_system=True)
        self.parameters = [self.matrix, self.own, *self._shifts]

    def awkward(self, rng, *shape):
        return rng.choice(AWKWARD, (*shape, 2 * self.width * len(self.names)))

    def start(self, first, system):
        return pt.tanh(first[:, : self.width] + self.own[system])

    def step(self, state, row, system, reference=False):
        blocks = [row[:, at * self.width : (at + 1) * self.width] for at in range(1 + 2 * len(self.names))]
        values, outputs = [blocks[0], state @ self.matrix + self.own[system]], []
        total = values[1]
        for at, name in enumerate(self.names):
            operation, shift = OPERATIONS[name], self._shifts[at]
            build = (reference and operation.stable) or operation.build
            if reference and self._shapes[at] == (1,):
                shift = shift[0]
            outputs.append(build(*blocks[1 + 2 * at : 3 + 2 * at]).astype("float64"))
            operands = [values[x] for x in self._operands[at]]
            operands = [0.5 + abs(x) for x in operands] if operation.positive else operands
            values.append(2.7 * pt.sin(0.1 * build(*operands).astype("float64") + shift))
            total += values[-1]
        return pt.sin(0.2 * total), pt.concatenate(outputs, 1)


def random_cell(names, seed):
    """For an estimator. It would screen out awkward inputs, so the cell looks them up by its first input."""

    class Cell:
        def __init__(self, inputs, outputs, hidden, systems, rng):
            fixed = np.random.default_rng(seed)
            self._inner = RandomStep(names, inputs, fixed, systems)
            self._table = pt.as_tensor(self._inner.awkward(fixed, 40))
            self._mix = fixed.uniform(0.01, 0.02, (inputs * len(names), outputs))
            self._readout = nn.parameter(rng.standard_normal((inputs, outputs)), "readout")
            self.parameters, self.start = [*self._inner.parameters, self._readout], self._inner.start

        def step(self, state, row, system):
            awkward = self._table[(1000 * row[:, 0]).astype("int64") % 40]
            state, results = self._inner.step(state, pt.concatenate([row, awkward], 1), system)
            finite = pt.where(pt.isnan(results), 7, pt.clip(results, -1e300, 1e300))
            compressed = pt.sign(finite) * pt.log1p(abs(finite))
            # Only the readout is trained, since deriving the rest would take most of the test's time.
            state, compressed = disconnected_grad(state), disconnected_grad(compressed)
            return state, state @ self._readout + compressed @ self._mix

    return Cell
