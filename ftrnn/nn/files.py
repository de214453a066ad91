"""Save a network, and open it again. The file is a model file: it holds no pickle."""

from typing import Any

from ftrnn import storage
from ftrnn.errors import InputError
from ftrnn.nn.architecture import Architecture
from ftrnn.nn.gated import GRU, LSTM
from ftrnn.nn.mlp import MLP
from ftrnn.nn.recurrent import Sensor, Simulator

_KIND = "network of ftrnn.nn"
_CLASSES: dict[str, Any] = {x.__name__: x for x in (Sensor, Simulator, GRU, LSTM, MLP)}
_GATED_WEIGHTS = ("transition", "drive", "bias", "readout", "offset")


def save(net: Any, path: storage.StrPath) -> None:
    """Write a network's parameters to a file, with what it takes to build it again.

    Parameters
    ----------
    net
        One of this package's networks, or any object with a list of `parameters`.
    path
        The file, which is replaced only once the new one is whole.
    """
    description: dict[str, Any] = {"names": [x.name for x in net.parameters]}
    if type(net) in _CLASSES.values() and hasattr(net, "_sizes"):
        description |= {"class": type(net).__name__, "sizes": net._sizes}
        if not isinstance(net, MLP):
            description["architecture"] = net.architecture.to_json()
    arrays = {f"parameter{at}": x.get_value() for at, x in enumerate(net.parameters)}
    storage.write(path, storage.Stored(_KIND, description, arrays))


def load(path: storage.StrPath, into: Any = None) -> Any:
    """Open a network that `save` wrote.

    Parameters
    ----------
    path
        The file.
    into
        A network of the same shapes, to be given the saved values. A class of your own needs this.

    Returns
    -------
    object
        The network.
    """
    stored = storage.read(path)
    if stored.kind != _KIND:
        raise InputError(f"{path} holds a {stored.kind}, not a {_KIND}. Open it with ftrnn.load.")
    if into is None and "class" not in stored.description:
        raise InputError(f"{path} holds a network of your own class. Build one, and pass it as `into`.")
    with storage.interpreting(path):
        names = list(stored.description["names"])
        values = [stored.arrays[f"parameter{at}"] for at in range(len(names))]
        net = _built(stored.description, sum(x.size for x in values)) if into is None else into
    saved = [(name, x.shape) for name, x in zip(names, values, strict=True)]
    if (wanted := [(x.name, x.get_value().shape) for x in net.parameters]) != saved:
        raise InputError(f"{path} holds the parameters {saved}, but the network has {wanted}.")
    for parameter, value in zip(net.parameters, values, strict=True):
        parameter.set_value(value.astype(parameter.dtype))
    return net


def _built(description: Any, values: int) -> Any:
    kind, sizes = _CLASSES[description["class"]], description["sizes"]
    widths = sizes["sizes"] if kind is MLP else [x for name, x in sizes.items() if name != "systems"]
    if max(widths) > values:  # building would take memory that the file does not justify
        raise ValueError("its sizes exceed its parameters")
    if kind is MLP:
        return MLP(**sizes)
    design = Architecture.from_json(description["architecture"])
    if kind in (GRU, LSTM):
        return kind(**sizes, **{name: getattr(design, name) for name in _GATED_WEIGHTS})
    return kind(**sizes, architecture=design)
