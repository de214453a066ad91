"""What every export is made from: one system's start and step in the intermediate form."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ftrnn.codegen.builder import Builder, Tensor
from ftrnn.codegen.form import Routine, Vector
from ftrnn.data.clock import clock_recipes
from ftrnn.data.layout import Layout
from ftrnn.data.output_map import Apply
from ftrnn.fleet.model.system import System


@dataclass(frozen=True)
class Mapped:
    """One way of an `OutputMap`, for a single member. A plain one has no operations."""

    given: Vector
    routine: Routine

    @classmethod
    def of(cls, way: Callable[[Any, Apply], Any], outputs: int, prefix: str) -> "Mapped":
        builder, given = Builder(1, prefix), Vector(f"{prefix}_given", outputs)

        def apply(function: str, *arguments: Any) -> Tensor:
            # Floats are constants, and integers the addresses of values.
            return builder.map(
                function, *(builder.constant(x) if np.asarray(x).dtype.kind == "f" else x for x in arguments)
            )

        return cls(given, builder.routine([way(builder.addresses(given), apply)]))

    @property
    def result(self) -> Vector:
        return self.routine.results[0]


@dataclass(frozen=True)
class Lowered:
    """`start` reads `first`, and gives the state's parts. `step` reads `parts` and `row`, and gives the next
    parts and then the outputs. As one vector, the state runs member by member, like `Stream.state`.

    Both are on the model's scale. A state goes `inward` before the start, and the members' mean `outward`.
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

    @cached_property
    def inward(self) -> Mapped:
        layout = self.system.layout
        return Mapped.of(layout.output_map.inward, len(layout.outputs), "c")

    @cached_property
    def outward(self) -> Mapped:
        layout = self.system.layout
        return Mapped.of(layout.output_map.outward, len(layout.outputs), "d")

    @cached_property
    def of_first(self) -> Mapped:
        """What is done to `first`."""
        return (
            self.inward if self.system.measured_states else Mapped(self.first, Routine([], [], [self.first]))
        )

    @property
    def members(self) -> int:
        return len(self.system.own)

    @property
    def offsets(self) -> list[int]:
        """Where each part begins in one member's state, and last that state's size."""
        return np.cumsum([0, *(x.size for x in self.parts)]).tolist()

    @property
    def weights(self) -> list[tuple[Vector, np.ndarray]]:
        return constants_of(self.start, self.step)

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


def constants_of(*routines: Routine) -> list[tuple[Vector, np.ndarray]]:
    return [(x, x.values) for routine in routines for x in routine.weights if x.values is not None]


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
