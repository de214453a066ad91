"""What every export is made from: one system's start and step in the intermediate form."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ftrnn.codegen.form import Routine, Vector
from ftrnn.data.clock import clock_recipes
from ftrnn.data.layout import Layout
from ftrnn.fleet.model.system import System


@dataclass(frozen=True)
class Lowered:
    """`start` reads `first`, and gives the state's parts. `step` reads `parts` and `row`, and gives the next
    parts and then the outputs. As one vector, the state runs member by member, like `Stream.state`.
    """

    system: System
    precision: str
    first: Vector
    start: Routine
    parts: list[Vector]
    row: Vector
    step: Routine

    @classmethod
    def of(cls, system: System, precision: str) -> "Lowered":
        return cls(system, precision, *system.dynamics.lowered(system.own))

    @property
    def members(self) -> int:
        return len(self.system.own)

    @property
    def offsets(self) -> list[int]:
        """Where each part begins in one member's state, and last that state's size."""
        return np.cumsum([0, *(x.size for x in self.parts)]).tolist()

    @property
    def weights(self) -> list[tuple[Vector, np.ndarray]]:
        return [(x, x.values) for x in [*self.start.weights, *self.step.weights] if x.values is not None]

    @property
    def ranges(self) -> np.ndarray:
        """(2, inputs): the least and the greatest that the system was fitted on."""
        return self.system.facts.ranges

    @property
    def wild_limits(self) -> np.ndarray:
        """(2, inputs), as finite numbers of this precision."""
        largest = float(np.finfo(self.precision).max) / 2
        return self.system.model.wild_limits.clip(-largest, largest)

    @property
    def starts_from_inputs(self) -> bool:
        """Such a model can start again by itself."""
        return not self.system.measured_states

    @property
    def wording(self) -> dict[str, object]:
        kind = self.system.kind
        return {"kind": kind.title, "first": kind.first_of("inputs", "state"), "members": self.members}

    def notes(self, prefix: str) -> str:
        """`input_notes` as a paragraph of a comment."""
        lines = input_notes(self.system.layout)
        return "".join(f"{prefix}{line}".rstrip() + "\n" for line in ["", *lines]) if lines else ""


def input_notes(layout: Layout) -> list[str]:
    """How to make the inputs that are not plain columns. They hold no text of the user's."""
    lines = []
    if layout.sum:
        places = ", ".join(str(layout.inputs.index(name)) for name in layout.sum)
        lines.append(f"Inputs of events, counted from 0: {places}. Give the step's sum, and 0 for none.")
    if layout.clock:
        stamp = "the start of the step's bin" if layout.resample else "the row's stamp"
        lines.append(f"The last inputs come from {stamp}, as t seconds since 1970-01-01 00:00.")
        lines.append("Take a stamp without a zone as it is written, and one with a zone in UTC.")
        lines += [f"    {name} = {recipe}" for name, recipe in clock_recipes(layout.clock).items()]
    return lines


def start_path(path: Path) -> Path:
    """For formats whose file holds one function."""
    return path.with_stem(f"{path.stem}_start")


def indented(lines: Iterable[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), " " * depth)
