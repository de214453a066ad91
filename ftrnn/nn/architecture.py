"""What a recurrent network is made of, as plain data."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ftrnn.errors import InputError
from ftrnn.nn.activations import activation
from ftrnn.nn.weights import Factored, PerSystem, Shared, WeightKind

_KINDS: dict[str, type[WeightKind]] = {"shared": Shared, "per-system": PerSystem, "factored": Factored}
_WEIGHTS = ("transition", "drive", "bias", "readout", "offset", "start", "direct")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What a `Sensor` or a `Simulator` is made of. The defaults are the thesis's plain RNN:

        h[t] = activation(h[t-1] transition + x[t] drive + bias)
        y[t] = output_activation(h[t] readout + offset)

    Parameters
    ----------
    transition, drive, bias, readout, offset
        Each is `Shared()`, `PerSystem()` or, if it is a matrix, `Factored(rank)`.
    start
        The same choice for the matrix that gives the first h: from a simulator's first state, or with
        `learned_start` from a soft sensor's first inputs.
    activation, output_activation
        "tanh", "logistic", "rectifier" or "identity".
    radius
        The transition's first spectral radius.
    learned_start
        Whether a soft sensor's first h comes from its first inputs. Otherwise it is zero.
    direct
        The kind of a linear path from x[t] to y[t], or None for no such path.
    gains
        Whether each system scales every input and every output of the units.
    memory
        If positive, the units are leaky, with first time constants of up to this many steps.
    increments
        Whether a simulator feeds its state back in x[t], and y[t] is the state's change.

    Examples
    --------
    >>> from ftrnn import nn
    >>> nn.Architecture(transition=nn.Factored()) == nn.Architecture.named("ftrnn", simulator=False)
    True
    """

    transition: WeightKind = Shared()
    drive: WeightKind = Shared()
    bias: WeightKind = Shared()
    readout: WeightKind = Shared()
    offset: WeightKind = Shared()
    start: WeightKind = Shared()
    activation: str = "tanh"
    output_activation: str = "identity"
    radius: float = 1.1
    learned_start: bool = False
    direct: WeightKind | None = None
    gains: bool = False
    memory: float = 0.0
    increments: bool = False

    def __post_init__(self) -> None:
        for name in _WEIGHTS:
            kind = getattr(self, name)
            if not isinstance(kind, WeightKind) and (name, kind) != ("direct", None):
                raise InputError(f"{name} must be Shared(), PerSystem() or Factored(), not {kind!r}.")
        for name in (self.activation, self.output_activation):
            activation(name)
        for name in ("radius", "memory"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be zero or positive, not {getattr(self, name)}.")

    @classmethod
    def named(cls, name: str, *, simulator: bool) -> "Architecture":
        """A built-in architecture.

        Parameters
        ----------
        name
            "default"; "pooled", which is the default with nothing per system; or one of the thesis's models:
            "rnn", "naive", "rnn+id", "tensor", "ftrnn" and "linear".
        simulator
            Whether it is for a `Simulator`, or else for a `Sensor`.
        """
        variants = _variants(simulator)
        if name.lower() not in variants:
            raise InputError(f'there is no architecture "{name}". Choose from: {", ".join(variants)}.')
        return variants[name.lower()]

    def to_json(self) -> dict[str, Any]:
        """The fields as values that `json` can write."""
        names = {kind: name for name, kind in _KINDS.items()}
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: {"kind": names[type(value)], **asdict(value)} if isinstance(value, WeightKind) else value
            for name, value in values.items()
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Architecture":
        """The inverse of `to_json`.

        Parameters
        ----------
        document
            What `to_json` gave.
        """

        def weight(kind: str, **settings: Any) -> Any:
            return _KINDS[kind](**settings)

        return cls(**{name: weight(**x) if isinstance(x, dict) else x for name, x in document.items()})


def _variants(simulator: bool) -> dict[str, Architecture]:
    plain = Architecture()
    varied = ("transition", "drive") if simulator else ("transition",)
    if simulator:
        pooled = Architecture(direct=Shared(), radius=0.1, increments=True)
    else:
        pooled = Architecture(direct=Shared(), radius=0.5, memory=8.0, learned_start=True)
    default = replace(pooled, bias=PerSystem(), offset=PerSystem(), gains=True)
    return {
        "default": default,
        "described": default,  # the estimators train it with the descriptors inside
        "pooled": pooled,
        "rnn": plain,
        "naive": plain,
        "rnn+id": replace(plain, bias=PerSystem()),
        "tensor": replace(plain, **dict.fromkeys(varied, PerSystem())),  # type: ignore[arg-type]
        "ftrnn": replace(plain, **dict.fromkeys(varied, Factored())),  # type: ignore[arg-type]
        # Without a saturating unit, a radius above 1 would diverge from the start.
        "linear": replace(plain, activation="identity", radius=0.5),
    }
