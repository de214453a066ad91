"""Thesis 4.4: one well-observed system and a little-observed one, learned together."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.networks import JOINT
from benchmarks.paper.report import Findings, spread_table
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import SIZES, Fit, Setup
from benchmarks.paper.verdicts import LEEWAY, Claim, Part, paired
from benchmarks.paper.windows import CAR, CART, Simulation

PAIRS = {
    Setup(Simulation(CART), 10, (10, 1), 150): (0.5, 1.0),
    Setup(Simulation(CAR), 5, (5, 1), 50): (0.001, 0.003),
}
UPSAMPLED, NOT_UPSAMPLED, IN_BLOCKS = "upsampled", "not upsampled", "in blocks"
_BLOCK = 26
_VARIANTS = {UPSAMPLED: {}, NOT_UPSAMPLED: {"upsampled": False}, IN_BLOCKS: {"block": _BLOCK}}
# The comparisons of claims 2 and 3 that rest on how little a small target shows.
_BLOCK_CELLS = {CART: (("RNN", "Naive"), [625]), CAR: (("RNN", "FTRNN"), [156])}


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    for setup, pair in PAIRS.items():
        name = setup.simulation.name
        cells = [
            *product(
                [UPSAMPLED],
                ("RNN", *JOINT),
                effort.pick((1250, 625, 156), (10_000, 1250, 625, 156), SIZES),
            ),
            *product([NOT_UPSAMPLED], JOINT, effort.pick([156], (1250, 156), SIZES[1:])),
            *product([IN_BLOCKS], *_BLOCK_CELLS[name]),
        ]
        for (variant, model, size), start in product(cells, range(effort.starts)):
            systems = pair if model in JOINT else pair[1:]
            common = (draw, start, effort.training, effort.test_windows)
            yield (
                {"simulation": name, "variant": variant, "model": model, "windows": size},
                Fit(setup, model, systems, size, pair[1:], *common, **_VARIANTS[variant]),
            )


def findings(table: pd.DataFrame) -> Findings:
    errors = paired(table, ["variant", "simulation", "model", "windows"])
    cart, car = (errors[UPSAMPLED][name] for name in (CART, CAR))
    return Findings(
        [_lowest(cart, car), _cart_pole(cart), _mountain_car(car), _upsampling(errors)],
        {"4.4": curves({CART: cart, CAR: car}, "training windows of the target")},
        [_blocks(errors), _walls(table[(table.simulation == CAR) & (table.variant == UPSAMPLED)])],
    )


def _lowest(cart: pd.DataFrame, car: pd.DataFrame) -> Claim:
    with_id = cart["RNN+ID"] / cart["FTRNN"]
    parts = [
        Part("cart-pole: Naive / FTRNN", cart["Naive"] / cart["FTRNN"]),
        Part("cart-pole: RNN+ID / FTRNN, above 156", with_id.drop(columns=156)),
        Part("cart-pole: RNN+ID / FTRNN, at 156", with_id[[156]], 1 / LEEWAY),
        *(Part(f"car: {model} / FTRNN", car[model] / car["FTRNN"]) for model in ("Naive", "RNN+ID")),
    ]
    sentence = (
        "The FTRNN beats the other joint models, though RNN+ID comes close on the cart-pole at 156 windows."
    )
    return Claim(1, sentence, parts)


def _cart_pole(error: pd.DataFrame) -> Claim:
    starved = error["RNN"].loc[:, :625]
    parts = [
        Part("RNN up to 625 / RNN at 1,250", starved.div(error["RNN", 1250], axis=0), LEEWAY),
        Part("RNN / Naive, up to 625", starved / error["Naive"].loc[:, :625]),
        Part("Naive / RNN+ID", error["Naive"] / error["RNN+ID"]),
    ]
    sentence = (
        "On the cart-pole the RNN degrades rapidly below 1,250 windows, where Naive beats it, and RNN+ID "
        "beats Naive."
    )
    return Claim(2, sentence, parts)


def _mountain_car(error: pd.DataFrame) -> Claim:
    next_worst = error.drop(columns="Naive", level=0).T.groupby("windows").max().T
    parts = [
        Part("RNN / FTRNN, at 156", (error["RNN"] / error["FTRNN"])[[156]], 10),
        Part("Naive / the worst of the others", error["Naive"] / next_worst, 100),
        Part("RNN / RNN+ID, at 156", (error["RNN"] / error["RNN+ID"])[[156]]),
        Part("RNN+ID / RNN, above 156", (error["RNN+ID"] / error["RNN"]).drop(columns=156)),
    ]
    sentence = (
        "On the car the FTRNN is over 10 times better than the RNN at 156 windows, RNN+ID beats the RNN only "
        "there, and Naive is orders of magnitude worse than all."
    )
    return Claim(3, sentence, parts)


def _upsampling(errors: pd.DataFrame) -> Claim:
    gains = errors[NOT_UPSAMPLED] / errors[UPSAMPLED][errors[NOT_UPSAMPLED].columns]
    parts = [
        Part(f"{name}, {model}: not upsampled / upsampled", gains[name][model])
        for name, model in product((CART, CAR), JOINT)
    ]
    return Claim(4, "Upsampling the target helps every joint model.", parts)


def _blocks(errors: pd.DataFrame) -> str:
    rows = {}
    for name, ((alone, joint), [size]) in _BLOCK_CELLS.items():
        both = {"consecutive": errors[UPSAMPLED][name], f"blocks of {_BLOCK}": errors[IN_BLOCKS][name]}
        first, second = (
            pd.DataFrame({key: x[model, size] for key, x in both.items()}) for model in (alone, joint)
        )
        title = f"{name} at {size}: "
        rows |= {title + alone: first, title + joint: second, f"{title}{alone} / {joint}": first / second}
    return spread_table("windows", rows)


def _walls(table: pd.DataFrame) -> str:
    errors = paired(table, ["model", "windows"], "error off the walls")
    rows = {f"{x:,} windows": errors.xs(x, axis=1, level="windows") for x in errors.columns.unique("windows")}
    title = f"{CAR}, on the {1 - table['share at a wall'].mean():.1%} of test windows that meet no wall"
    claim = _mountain_car(errors)
    verdict = (claim.unlike_the_paper() if table.stopped.any() else claim).verdict
    return f"{spread_table(title, rows)}\nOn these windows alone, the verdict on claim 3 is *{verdict}*.\n"
