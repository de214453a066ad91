"""What every export is made from: one system's start and step in the intermediate form."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ftrnn.codegen.form import Routine, Vector
from ftrnn.fleet.model.dynamics import ANY_SYSTEM
from ftrnn.fleet.model.fitted import Model
from ftrnn.graphs.loop import routine_of


@dataclass(frozen=True)
class Lowered:
    """`start` reads `first`, and gives the state's parts. `step` reads `parts` and `row`, and gives the next
    parts and then the outputs. As one vector, the state runs member by member, like `Stream.state`.
    """

    model: Model
    system: str
    precision: str
    first: Vector
    start: Routine
    parts: list[Vector]
    row: Vector
    step: Routine

    @classmethod
    def of(cls, model: Model, system: str, precision: str) -> "Lowered":
        spec, members = model.step.spec, len(model.step.weights)
        loop, given = model.step.loop, (model.step.local(model.own_of(system)), ANY_SYSTEM)
        first, row = Vector("x", model.kind.first_of(spec.inputs, spec.outputs)), Vector("x", spec.inputs)
        start = routine_of(loop.start, loop.start.given(*given), [first], members, "a")
        parts = [Vector(f"state{at}", x.size) for at, x in enumerate(start.results)]
        step = routine_of(loop.step, loop.step.given(*given), [*parts, row], members, "b")
        return cls(model, system, precision, first, start, parts, row, step)

    @property
    def members(self) -> int:
        return len(self.model.step.weights)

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
        return self.model.systems[self.system].ranges

    @property
    def wild_limits(self) -> np.ndarray:
        """(2, inputs), as finite numbers of this precision."""
        largest = float(np.finfo(self.precision).max) / 2
        return self.model.wild_limits.clip(-largest, largest)

    @property
    def starts_from_inputs(self) -> bool:
        """Such a model can start again by itself."""
        return self.model.kind.first_of(True, False)

    @property
    def wording(self) -> dict[str, object]:
        kind = self.model.kind
        return {"kind": kind.title, "first": kind.first_of("inputs", "state"), "members": self.members}


def start_path(path: Path) -> Path:
    """For formats whose file holds one function."""
    return path.with_stem(f"{path.stem}_start")


def indented(lines: Iterable[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), " " * depth)
