"""A model of symbol sequences in the container of `ftrnn.storage`, and in words."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ftrnn.oom.alphabet import Alphabet, listed
from ftrnn.oom.data.symbol_files import FileLayout
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.report import Report
from ftrnn.oom.system import SequentialSystem
from ftrnn.storage import Stored

if TYPE_CHECKING:
    from ftrnn.oom.model import SequenceModel

FLEET_KIND = "oom-fleet"
_LAYOUT_OF_FORMAT_3 = {"lifecycle_column", "system_column"}
_LAYOUT_OF_FORMAT_1 = ("format", "event_column", "case_column", "action_column")
# Operators that are this large and mostly zero, as an n-gram's are, are stored as their other cells.
_LARGE_OPERATORS, _MOSTLY_ZERO = 2**17, 0.25


def to_stored(model: "SequenceModel") -> Stored:
    """It is in format 1 unless it needs more."""
    parts: dict[str, Any] = {name: getattr(model, name) for name in ("alphabet", "stabiliser", "report")}
    description = {name: part and asdict(part) for name, part in parts.items()}
    layout = description["layout"] = model.layout and {
        name: value
        for name, value in asdict(model.layout).items()
        if name in _LAYOUT_OF_FORMAT_1 or value != getattr(FileLayout, name)
    }
    tau = model.process.tau
    operators = {"tau": tau}
    if tau.size > _LARGE_OPERATORS and np.count_nonzero(tau) < _MOSTLY_ZERO * tau.size:
        cells = np.flatnonzero(tau)
        operators = {"tau/cells": cells.astype(np.int32), "tau/values": tau.ravel()[cells]}
    arrays = {"sigma": model.process.sigma, **operators, "omega": model.process.omega}
    is_new = "tau" not in arrays or len(layout or ()) > len(_LAYOUT_OF_FORMAT_1)
    version = 3 if _LAYOUT_OF_FORMAT_3.intersection(layout or ()) else 1 + is_new
    return Stored("oom", description, {**arrays, "typical_state": model.typical_state}, version=version)


def fields_of(stored: Stored) -> tuple[Any, ...]:
    """The arguments of `SequenceModel`."""
    parts, arrays = stored.description, stored.arrays
    alphabet = Alphabet(**parts["alphabet"])
    if "tau" in arrays:
        tau = arrays["tau"]
    else:
        dimension = len(arrays["omega"])
        require_operator_room(alphabet.size, dimension)
        tau = np.zeros((alphabet.size, dimension, dimension))
        tau.ravel()[arrays["tau/cells"]] = arrays["tau/values"]
    return (
        alphabet,
        SequentialSystem(alphabet.letters, arrays["sigma"], tau, arrays["omega"]),
        arrays["typical_state"],
        None if parts["stabiliser"] is None else Stabiliser(**parts["stabiliser"]),
        None if parts["report"] is None else Report.from_json(parts["report"]),
        None if parts["layout"] is None else FileLayout(**parts["layout"]),
    )


def described(model: "SequenceModel") -> list[tuple[str, str]]:
    alphabet, report, rules = model.alphabet, model.report, model.stabiliser
    rows = [("model", "sequential system"), ("kind", alphabet.kind), ("dimension", str(model.dimension))]
    rows.append(("symbols", f"{len(alphabet.symbols):,}: {listed(alphabet.symbols)}"))
    if alphabet.actions:
        rows.append(("actions", f"{len(alphabet.actions):,}: {listed(alphabet.actions)}"))
    if model.layout:
        rows.append(("format", model.layout.format))
        if model.layout.time_column:
            rows.append(("time column", model.layout.time_column))
        if model.layout.lifecycle_column:
            rows.append(("lifecycle", model.layout.lifecycle_column))
        if model.layout.system_column:
            rows.append(("named by", model.layout.system_column))
    settings = rules and f"floor {rules.floor:.2g}, tolerance {rules.tolerance:.2g}, replay {rules.replay}"
    rows.append(("stabiliser", settings or "off"))
    if report:
        rows += [("method", report.method), ("words", report.words)]
        rows.append(("trained on", f"{report.training_symbols:,} symbols" + ", cut short" * report.cut_short))
        if report.held_out_bits is not None:
            rows.append(("held-out loss", f"{report.held_out_bits:.4f} bits per symbol"))
        data = "training" if report.held_out_bits is None else "held-out"
        rows.append(("setback rate", f"{report.setback_rate:.1%} on {data} data"))
    return rows
