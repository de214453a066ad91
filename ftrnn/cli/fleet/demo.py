"""`ftrnn demo`: the main job on a simulated fleet."""

import warnings

from ftrnn.checks import check_count
from ftrnn.cli.console import Json, progress_bar, show, show_json, show_table
from ftrnn.cli.fleet.options import Running
from ftrnn.cli.grouping import grouped
from ftrnn.errors import DataWarning

_SOURCES = (0.5, 0.6, 0.8, 0.9)  # pole lengths, in metres
_TARGET = 0.7
_SOURCE_ROWS, _TARGET_ROWS, _TEST_ROWS = 4000, 150, 5000
_HORIZON = 10
_TOO_FEW_ROWS = ".*(no better than|but new was fitted on|diverges)"  # that is what the demo shows


@grouped
def demo(running: Running, as_json: Json = False) -> None:
    """Model a barely observed cart-pole with the help of its siblings. Needs no files."""
    import numpy as np

    from ftrnn import Simulator
    from ftrnn.data import CartPole, simulate

    check_count("seed", running.seed, 0, 2**63)
    rng = np.random.default_rng(running.seed)
    fleet = {f"{length} m": simulate(CartPole(length), _SOURCE_ROWS, rng) for length in _SOURCES}
    new = {"new": simulate(CartPole(_TARGET), _TARGET_ROWS, rng)}
    test = simulate(CartPole(_TARGET), _TEST_ROWS, rng)
    if not as_json:
        show(f"{len(fleet)} cart-poles have {_SOURCE_ROWS:,} rows each, and a new one only {_TARGET_ROWS}.")
    models = {
        "RNN, the new one's rows only": ("rnn", new),
        "FTRNN, the whole fleet": ("ftrnn", fleet | new),
        "default, the whole fleet": ("default", fleet | new),
    }
    errors = {}
    with progress_bar("demo") as advance:
        for done, (name, (architecture, logs)) in enumerate(models.items()):
            advance(done / len(models), name)
            model = Simulator(CartPole.inputs, CartPole.states, architecture=architecture, seed=running.seed)
            model.set_params(hidden=12, window=_HORIZON, l2=1e-7, members=2, updates=120)
            resources = running.resources
            resources["max_seconds"] = resources["max_seconds"] and resources["max_seconds"] / (
                len(models) - done
            )
            resources["progress"] = lambda share, _, at=done, note=name: advance(
                (at + share) / len(models), note
            )
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", _TOO_FEW_ROWS, DataWarning)
                if model.fit(logs, **resources).interrupted_:
                    raise KeyboardInterrupt
                errors[name] = model.score(test, "new", horizon=_HORIZON)["rmse"]
    if as_json:
        show_json([{"model": name, **rmse} for name, rmse in errors.items()])
        return
    show(f"RMSE on {_TEST_ROWS:,} unseen rows of the new one, up to {_HORIZON} steps ahead:")
    show_table(["model", *CartPole.states], [(name, *rmse) for name, rmse in errors.items()])
    alone, factored, default = errors.values()
    gains = [np.exp(np.log(alone / rmse).mean()) for rmse in (factored, default)]
    show("The RNN's error is {:.3g} times the FTRNN's, and {:.3g} times the default's.".format(*gains))
