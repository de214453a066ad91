"""A fleet of symbol sources in the container of `ftrnn.storage`, and in words."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.oom import model_file
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.sharing.members import FleetReport, Member
from ftrnn.oom.sharing.operators import FACTORS, SharedOperators, gain_shape, is_automaton
from ftrnn.storage import Stored

if TYPE_CHECKING:
    from ftrnn.oom.sharing.fleet import SequenceFleet

KIND = model_file.FLEET_KIND
_VERSION = 3
# In a file, a log gain beyond this is damage. Sums of such could overflow.
_LARGEST_GAIN = 200
_OF_THE_DATA = ("kind", "symbols", "actions", "format", "time column", "lifecycle", "named by")


def to_stored(fleet: "SequenceFleet") -> Stored:
    arrays: dict[str, np.ndarray] = {}

    def nested(folder: str, model: SequenceModel) -> Any:
        stored = model_file.to_stored(model)
        arrays.update({f"{folder}/{name}": array for name, array in stored.arrays.items()})
        return stored.description

    description = {"pooled": nested("pooled", fleet.pooled), "report": asdict(fleet.report)}
    description |= {"shared": None, "systems": []}
    if shared := fleet.shared:
        is_pooled = shared.base.process is fleet.pooled.process
        base = None if is_pooled else nested("shared", shared.base)
        description["shared"] = {"base": base, "spreads": dict(shared.spreads), "trained": shared.trained}
    for number, (name, member) in enumerate(fleet.members.items()):
        own = member.own and nested(f"own/{number}", member.own)
        arrays.update({f"gains/{number}/{factor}": x for factor, x in (member.gains or {}).items()})
        description["systems"].append(
            {"name": name, "symbols": member.symbols, "choice": member.choice, "own": own}
        )
    return Stored(KIND, description, arrays, _VERSION)


def fields_of(stored: Stored) -> tuple[Any, ...]:
    """The arguments of `SequenceFleet`."""
    parts = stored.description
    pooled = _nested(stored, "pooled", parts["pooled"])
    shared = None if parts["shared"] is None else _shared(stored, pooled)
    members = {
        str(system["name"]): _member(stored, number, pooled, shared)
        for number, system in enumerate(parts["systems"])
    }
    bits = {choice: float(x) for choice, x in parts["report"]["held_out_bits"].items()}
    report = FleetReport(bits, bool(parts["report"]["cut_short"]), bool(parts["report"]["interrupted"]))
    if report.sharing_helps and shared is None:
        raise ValueError("its shared operators are missing")
    return pooled, shared, members, report


def described(fleet: "SequenceFleet") -> list[tuple[str, str]]:
    pooled, shared, report = dict(fleet.pooled.describe()), fleet.shared, fleet.report
    rows = [("model", "sequential systems that share")]
    rows += [(name, value) for name, value in pooled.items() if name in _OF_THE_DATA]
    method = f", {pooled['method']}" if "method" in pooled else ""
    rows.append(("pooled", f"dimension {fleet.pooled.dimension}{method}"))
    gains = shared and f"dimension {shared.base.dimension}, with gains on {', '.join(shared.spreads)}"
    rows.append(("shared", gains or "none"))
    if report.held_out_bits:
        losses = ", ".join(f"{bits:.4f} {choice}" for choice, bits in report.held_out_bits.items())
        rows.append(("held-out loss", f"{losses}, in bits per symbol"))
    counts = Counter(member.choice for member in fleet.members.values())
    choices = ", ".join(f"{count:,} {choice}" for choice, count in counts.most_common())
    rows.append(("systems", f"{len(fleet):,}: {choices}" + ", cut short" * report.cut_short))
    for name, member in fleet.members.items():
        size = f" of dimension {member.own.dimension}" if member.own else ""
        rows.append((f"system {name}", f"{member.choice} model{size}; {member.symbols:,} symbols"))
    return rows


def _nested(stored: Stored, folder: str, description: Any) -> SequenceModel:
    prefix = f"{folder}/"
    arrays = {name.removeprefix(prefix): x for name, x in stored.arrays.items() if name.startswith(prefix)}
    return SequenceModel.from_stored(Stored("oom", description, arrays))


def _shared(stored: Stored, pooled: SequenceModel) -> SharedOperators:
    part = stored.description["shared"]
    base = pooled if part["base"] is None else _nested(stored, "shared", part["base"])
    spreads = {factor: float(spread) for factor, spread in part["spreads"].items()}
    for factor in spreads:
        check_choice("a factor", factor, FACTORS)
    if not (is_automaton(base) and base.alphabet == pooled.alphabet):
        raise ValueError("its shared operators are not probabilities over its alphabet")
    if not (spreads if part["trained"] else "symbols" in spreads) or min(spreads.values()) <= 0:
        raise ValueError("its gains have no spread")
    return SharedOperators(base, spreads, bool(part["trained"]))


def _member(stored: Stored, number: int, pooled: SequenceModel, shared: SharedOperators | None) -> Member:
    system = stored.description["systems"][number]
    check_choice("a system's choice", system["choice"], ("shared", "pooled", "own"))
    if system["choice"] == "pooled":
        return Member(int(system["symbols"]))
    if system["choice"] == "own":
        own = _nested(stored, f"own/{number}", system["own"])
        if own.alphabet != pooled.alphabet:
            raise ValueError("its systems have different alphabets")
        return Member(int(system["symbols"]), own=own)
    if shared is None:
        raise ValueError("its shared operators are missing")
    gains = {factor: stored.arrays[f"gains/{number}/{factor}"] for factor in shared.spreads}
    for factor, values in gains.items():
        if values.shape != gain_shape(factor, shared.base) or not (abs(values) <= _LARGEST_GAIN).all():
            raise ValueError(f"the gains on {factor} do not fit its operators")
    return Member(int(system["symbols"]), gains)
