"""The shapes that the filter's machine code relies on, since it checks no index itself."""

import numpy as np

from ftrnn.fleet.model.noise import FIRST_MODE
from ftrnn.fleet.track.feedback import Feedback
from ftrnn.fleet.track.filter import Memory
from ftrnn.fleet.track.kalman import StateSpace
from ftrnn.fleet.track.networks import Networks


def check_shape(name: str, array: np.ndarray, *shape: int) -> None:
    if array.shape != shape:
        raise ValueError(f"the filter needs {name} of the shape {shape}, not {array.shape}.")


def check_filter(networks: Networks, feedback: Feedback | None, space: StateSpace, memory: Memory) -> None:
    """The model's arrays and the compiled steps' buffers against the memory, which is made to measure."""
    (_, outputs, signals), size, inputs = memory.signals.shape, memory.mean.shape[1], memory.inputs.shape[1]
    modes, units, members, states = (
        signals - FIRST_MODE,
        len(networks.forward.state),
        networks.members,
        networks.states,
    )
    arrays = space._asdict() | networks._asdict()
    indices = [
        (space.signals, signals),
        (space.levels, size),
        (space.modes, size),
        (space.groups, len(memory.mean) if feedback is None else 1),
        (space.gains + 1, size + 1),
    ]
    steps = [(networks.forward, inputs, outputs, members), (networks.pushed, inputs, outputs, states + modes)]
    if feedback is not None:
        arrays |= feedback._asdict() | feedback.states._asdict()
        indices.append((feedback.push_signals, signals))
        steps.append((feedback.start, outputs, units, members))
    shapes = {
        **dict.fromkeys(["rates", "turns", "signals", "push_signals"], (size,)),
        **dict.fromkeys(
            ["trust", "white", "gains", "groups", "first_scales", "centre", "spread", "shocks"], (outputs,)
        ),
        **dict.fromkeys(["loadings", "pushes"], (outputs, size)),
        "levels": (outputs, space.levels.shape[-1]),
        "profile": (outputs, 2, max(space.profile.shape[-1], 1)),
        "belief": (len(space.modes),) * 2,
        "mode_centres": (outputs, modes),
        "by_state": (members, units, outputs),
    }
    for name in shapes.keys() & arrays.keys():
        check_shape(name, arrays[name], *shapes[name])
    for values, end in indices:
        if not ((values >= 0) & (values < end)).all():
            raise ValueError(f"the filter needs indices from 0 to below {end}, not {values}.")
    for buffers, columns, results, cases in steps:
        check_shape("a step's row", buffers.row[:, :cases], columns, cases)
        check_shape("a step's results", buffers.results[:, :cases], results, cases)
