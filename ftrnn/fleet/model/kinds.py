"""All that differs between a soft sensor and a simulator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from ftrnn import nn
from ftrnn.checks import check_count
from ftrnn.data.episodes import Episode
from ftrnn.data.record import Record
from ftrnn.data.windows import (
    Frame,
    RecordingWindows,
    SensorWindows,
    SettlingWindows,
    SimulatorWindows,
    Windows,
)
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults, physical_defaults
from ftrnn.fleet.model.hyperparameters import Hyperparameters

Side = TypeVar("Side")


@dataclass(frozen=True)
class Runs:
    """An episode as free runs of equal length, end to end."""

    starts: np.ndarray  # the step that each begins at
    first: np.ndarray  # (runs, columns)
    inputs: np.ndarray  # (runs, steps, inputs)


class Kind(ABC):
    """Kinds of one name are equal, so a table by kind also serves for physical cells."""

    name: ClassVar[str]  # in model files
    title: ClassVar[str]
    outputs_word: ClassVar[str]  # the estimator's argument
    label_word: ClassVar[str]
    baseline: ClassVar[str]  # the simplest rival
    windows: ClassVar[type[Windows]]
    plan: ClassVar[defaults.Plan]
    horizons: ClassVar[np.ndarray]  # errors are kept apart by steps ahead, in bins that end at these
    free_run_frames: ClassVar[tuple[Frame, ...]]  # that settings are chosen on
    judges_own_windows: ClassVar[bool] = False  # whether they are also chosen on their training windows
    lead: ClassVar[int]  # the rows from a step's inputs to the outputs that it predicts
    modes: ClassVar[tuple[int, float]]  # the number that are tracked, and the isotropy of their prior
    alarm_modes: ClassVar[int]  # those of them that are also watched
    sliding_steps: ClassVar[int]  # the most that an adaptation spends on overlapping windows
    most_output_weight: ClassVar[float]  # in `output_weights`
    takes_own_units: ClassVar[bool]  # a simulator does not: its states feed back, so their levels are physics
    is_physical: ClassVar[bool] = False  # whether its cell works in the log's units

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def output_weights(self, squared_errors: np.ndarray) -> np.ndarray:
        """Those of maximum likelihood, so that a noisy output does not drown a precise one."""
        squares = np.nan_to_num(squared_errors, nan=np.nanmax(squared_errors)) + 1e-30
        squares = squares.clip(squares.max() / self.most_output_weight)
        return squares.mean() / squares

    @abstractmethod
    def architecture(self, name: str) -> nn.Architecture: ...

    @abstractmethod
    def cell(self, inputs: int, outputs: int, *rest: Any) -> Any:
        """`rest` is the hidden size, the number of systems, the architecture and a generator."""

    @abstractmethod
    def first_of(self, inputs: Side, outputs: Side) -> Side:
        """Whichever side the first state is made from."""

    @abstractmethod
    def measured_states(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        """The outputs that are fed back, and that a run must be given to start from."""

    @abstractmethod
    def check(self, inputs: int, warmup: int | None, memory: int | None) -> None: ...

    @abstractmethod
    def check_horizon(self, horizon: int | None) -> None: ...

    @abstractmethod
    def usable_labels(self, record: Record) -> np.ndarray: ...

    @abstractmethod
    def baseline_error(self, record: Record) -> np.ndarray:
        """(outputs,): the baseline's RMSE on one system, or 0 without labels."""

    @abstractmethod
    def warmup_for(self, window: int) -> int: ...

    @abstractmethod
    def validation_frame(self, chosen: Hyperparameters) -> Frame: ...

    @abstractmethod
    def error_frames(self, chosen: Hyperparameters) -> tuple[Frame, ...]:
        """The runs that errors are measured on. The noise model and the alarms use the first."""

    @abstractmethod
    def input_memory(self, chosen: Hyperparameters) -> int:
        """The steps for which one row's inputs bear on those errors."""

    @abstractmethod
    def cut_at(self, record: Record, rows: np.ndarray) -> Record:
        """So that no error after one of these rows depends on a label before it."""

    @abstractmethod
    def runs(self, episode: Episode, horizon: int | None) -> Runs: ...


class SensorKind(Kind):
    name = "soft-sensor"
    title = "soft sensor"
    outputs_word = "outputs"
    label_word = "row with inputs and a label"
    baseline = "its mean"
    windows = SensorWindows
    plan = defaults.SENSOR_PLAN
    horizons = np.array([1])
    free_run_frames = (Frame(*defaults.SENSOR_RUN),)
    judges_own_windows = True
    lead = 0
    modes = defaults.SENSOR_MODES
    alarm_modes = 0
    sliding_steps = 0
    most_output_weight = 16.0
    takes_own_units = True

    def architecture(self, name: str) -> nn.Architecture:
        return nn.Architecture.named(name, simulator=False)

    def cell(self, inputs: int, outputs: int, *rest: Any) -> Any:
        return nn.Sensor(inputs, outputs, *rest)

    def first_of(self, inputs: Side, outputs: Side) -> Side:
        return inputs

    def measured_states(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        return ()

    def check(self, inputs: int, warmup: int | None, memory: int | None) -> None:
        if not inputs:
            raise InputError("a soft sensor needs at least one input.")

    def check_horizon(self, horizon: int | None) -> None:
        if horizon is not None:
            raise InputError(
                "a horizon is for simulators, or for --track; otherwise a sensor reads no outputs."
            )

    def usable_labels(self, record: Record) -> np.ndarray:
        return record.labelled

    def baseline_error(self, record: Record) -> np.ndarray:
        return np.ma.masked_invalid(record.outputs).std(0).filled(0)

    def warmup_for(self, window: int) -> int:
        return max(window // 2, self.plan.frames[0][1])

    def validation_frame(self, chosen: Hyperparameters) -> Frame:
        """A sensor is used long after its start, so early stopping judges it after a longer warm-up."""
        return Frame(2 * chosen.window, 4 * chosen.warmup)

    def error_frames(self, chosen: Hyperparameters) -> tuple[Frame, ...]:
        warmup = chosen.adaptation_frame.warmup
        return (Frame(max(defaults.SENSOR_RUN[0], 2 * warmup), warmup),)

    def input_memory(self, chosen: Hyperparameters) -> int:
        return chosen.warmup

    def cut_at(self, record: Record, rows: np.ndarray) -> Record:
        return record

    def runs(self, episode: Episode, horizon: int | None) -> Runs:
        return Runs(np.zeros(1, int), episode.inputs[:1], episode.inputs[None])


class SimulatorKind(Kind):
    name = title = "simulator"
    outputs_word = "states"
    label_word = "row with a whole state and a state after it"
    baseline = "holding the state"
    windows = SimulatorWindows
    plan = defaults.SIMULATOR_PLAN
    horizons = defaults.HORIZONS
    free_run_frames = (Frame(defaults.SHORT_RUN), Frame(int(defaults.HORIZONS[-1])))
    lead = 1
    modes = defaults.SIMULATOR_MODES
    alarm_modes = defaults.ALARM_MODES
    sliding_steps = defaults.SLIDING_STEPS
    most_output_weight = 1.0  # the error of one state soon becomes that of the others
    takes_own_units = False

    def architecture(self, name: str) -> nn.Architecture:
        return nn.Architecture.named(name, simulator=True)

    def cell(self, inputs: int, outputs: int, *rest: Any) -> Any:
        return nn.Simulator(outputs, inputs, *rest)

    def first_of(self, inputs: Side, outputs: Side) -> Side:
        return outputs

    def measured_states(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        return outputs

    def check(self, inputs: int, warmup: int | None, memory: int | None) -> None:
        if warmup:
            raise InputError("a simulator starts from a logged state, so it takes no warm-up.")
        if memory:
            raise InputError("a simulator carries its logged state, so it takes no memory.")

    def check_horizon(self, horizon: int | None) -> None:
        if horizon is not None:
            check_count("horizon", horizon, 1, 10**12)

    def usable_labels(self, record: Record) -> np.ndarray:
        usable = record.labelled.copy()
        usable[1:] &= ~np.isnan(record.outputs[:-1]).any(1)
        usable[record.bounds[:-1]] = False
        return usable

    def baseline_error(self, record: Record) -> np.ndarray:
        ahead, episodes = defaults.STATED_HORIZON, record.episode_of(np.arange(len(record)))
        moves = (record.outputs[ahead:] - record.outputs[:-ahead])[episodes[ahead:] == episodes[:-ahead]]
        return np.sqrt(np.ma.masked_invalid(moves**2).mean(0).filled(0))

    def warmup_for(self, window: int) -> int:
        return 0

    def validation_frame(self, chosen: Hyperparameters) -> Frame:
        return chosen.training_frame

    def error_frames(self, chosen: Hyperparameters) -> tuple[Frame, ...]:
        return self.free_run_frames

    def input_memory(self, chosen: Hyperparameters) -> int:
        return self.free_run_frames[0].length

    def cut_at(self, record: Record, rows: np.ndarray) -> Record:
        bounds = np.union1d(record.bounds, rows)
        return replace(record, bounds=bounds, episode_systems=record.systems[bounds[:-1]])

    def runs(self, episode: Episode, horizon: int | None) -> Runs:
        moves = len(episode) - 1
        length = max(min(horizon or moves, moves), 1)
        starts = np.arange(0, max(moves, 1), length)
        steps = np.minimum(starts[:, None] + np.arange(length), moves)
        return Runs(starts, episode.outputs[starts], episode.inputs[steps])


class PhysicalSensorKind(SensorKind):
    """Its state in the middle of a recording is unknown, and may never be forgotten."""

    is_physical = True
    windows = RecordingWindows
    plan = physical_defaults.SENSOR_PLAN
    free_run_frames = (Frame(physical_defaults.WINDOW),)
    judges_own_windows = False
    takes_own_units = False

    def warmup_for(self, window: int) -> int:
        return 0

    def error_frames(self, chosen: Hyperparameters) -> tuple[Frame, ...]:
        return (chosen.training_frame,)


class PhysicalSimulatorKind(SimulatorKind):
    is_physical = True
    windows = SettlingWindows
    plan = physical_defaults.SIMULATOR_PLAN
    sliding_steps = 0  # error bars count each label once

    def check(self, inputs: int, warmup: int | None, memory: int | None) -> None:
        """It takes a warm-up, for the states that are not measured."""


SENSOR, SIMULATOR = SensorKind(), SimulatorKind()
PHYSICAL: dict[Kind, Kind] = {SENSOR: PhysicalSensorKind(), SIMULATOR: PhysicalSimulatorKind()}
