"""An estimator's life apart from learning: its options, its fitted model, files and pickles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ftrnn import storage
from ftrnn.data.output_map import bounds_of, transforms_of
from ftrnn.errors import InputError
from ftrnn.fleet.learn.options import LearningOptions, check
from ftrnn.fleet.model import file as model_file
from ftrnn.fleet.model import format1
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import PHYSICAL, Kind
from ftrnn.fleet.model.limits import MAX_COLUMNS
from ftrnn.fleet.model.network import Cell, NetworkSpec
from ftrnn.fleet.model.physical import PhysicalDesign, is_physical
from ftrnn.fleet.reading import Join, LogOptions, LogReader
from ftrnn.fleet.use import reports
from ftrnn.nn import Architecture, Equations
from ftrnn.optimize import Settings

_LATER_SETTINGS = (("averaging", True), ("cg_steps", None))
_FROM_THE_MODEL = ("_model", "systems_", "chosen_", "history_", "cut_short_")


@dataclass(frozen=True)
class Columns:
    """The columns that a model reads.

    Parameters
    ----------
    inputs, outputs
        In the order of its graphs, streams and exports. The clock's inputs come last. A simulator's outputs
        are its states.
    time, system, episode
        Those that place a row in time and name its system and its recording, if it has them.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    time: str | None
    system: str | None
    episode: str | None


@dataclass(eq=False)
class FleetEstimator(LogOptions, LearningOptions):
    """What the two estimators keep."""

    inputs: Sequence[str]
    clock: str | Sequence[str] | None = field(default=None, kw_only=True)
    transform: Mapping[str, str] | None = field(default=None, kw_only=True)
    bounds: Mapping[str, tuple[float | None, float | None]] | None = field(default=None, kw_only=True)
    _KIND: ClassVar[Kind]
    _given: ClassVar[Mapping[str, Any]] = {}  # by `with_reading`

    def read(
        self, path: storage.StrPath, *, need_outputs: bool = True, join: Join | None = None
    ) -> pd.DataFrame:
        """Read the columns that this model uses from a file, as its training logs were read.

        A file that those options do not fit, such as one with another decimal mark, is read without them.

        Parameters
        ----------
        path
            A CSV, TSV, Parquet or xlsx file.
        need_outputs
            If False, a soft sensor's outputs may be absent.
        join
            As for `fit`. The file need not have the inputs that these supply. They are not added here, so
            give `join` again to the method that takes the table.
        """
        return self._reader.over(None, None, join).read(path, need_outputs or self._KIND.lead > 0)

    def columns(self) -> Columns:
        """The columns that the model reads, by their roles."""
        layout = self._reader.layout
        return Columns(
            layout.inputs, layout.outputs, layout.time_column, layout.system_column, layout.episode_column
        )

    def with_reading(self, **changes: Any) -> Self:
        """The same fitted model, for logs in another form. This estimator stays as it is.

        Parameters
        ----------
        **changes
            Any of the options about logs, such as ``time_column`` or ``resample``, or of the fields of
            `ftrnn.data.ReadOptions`. Values of ``missing`` are added to those that the model knows.
        """
        reader = LogReader(self._fitted.layout, self._given).changed(changes)
        other = object.__new__(type(self))
        vars(other).update(vars(self), _given=reader.given, _model=replace(self._model, layout=reader.layout))
        return other

    def save(self, path: storage.StrPath) -> None:
        """Write the model file, which `ftrnn.load` opens.

        Parameters
        ----------
        path
            A file that is there is replaced whole, or not at all.
        """
        options = {name: _as_json(value) for name, value in self.get_params().items()}
        options["bounds"] = {name: ends for name, *ends in self._fitted.layout.bounds} or None
        storage.write(path, model_file.to_stored(self._fitted, options))

    @classmethod
    def from_stored(cls, stored: storage.Stored, architecture: Cell | None = None) -> Self:
        """For `ftrnn.load`.

        Parameters
        ----------
        stored
            A model file's contents.
        architecture
            As for `ftrnn.load`.
        """
        model = model_file.from_stored(stored, cls._KIND, architecture)
        options = dict(stored.description["options"])
        if not isinstance(design := options["architecture"], str):
            options["architecture"] = architecture if design is None else Architecture.from_json(design)
        options["optimizer"] = options["optimizer"] and Settings(**options["optimizer"])
        options["bounds"] = {name: (low, high) for name, low, high in model.layout.bounds} or None
        estimator = cls(**options)
        check(estimator)
        return estimator._holding(model)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        deep
            Ignored, since no option is an estimator.
        """
        return {x.name: getattr(self, x.name) for x in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change options for the next fit, as in scikit-learn.

        Parameters
        ----------
        **params
            Any of the constructor's arguments.
        """
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(
                f"there is no parameter {min(unknown)}. Choose from: {', '.join(self.get_params())}."
            )
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _FROM_THE_MODEL}
        if self.__sklearn_is_fitted__():
            design = self._model.dynamics.spec.architecture
            cell = None if isinstance(design, Architecture) else design
            cell = cell.builder if isinstance(cell, PhysicalDesign) else cell
            state["model_file"] = storage.to_bytes(model_file.to_stored(self._model, {})), cell
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "model_file" in state:
            content, cell = vars(self).pop("model_file")
            self._holding(model_file.from_stored(storage.from_bytes(content), self._KIND, cell))
        elif "_model" in state:  # release 0.1 pickled its objects
            old = state["_model"]
            self._holding(
                model_file.from_stored(
                    format1.from_pickle(old, self._KIND), self._KIND, old.blueprint.architecture
                )
            )

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    @property
    def _reader(self) -> LogReader:
        return LogReader(self._model.layout, self._given) if self.__sklearn_is_fitted__() else self._plan()[0]

    def _holding(self, model: Model) -> Self:
        self._model = model
        self.systems_ = list(model.systems)
        self.chosen_ = reports.chosen(model)
        self.history_ = reports.history(model)
        self.cut_short_ = model.cut_short
        return self

    def _plan(self) -> tuple[LogReader, NetworkSpec]:
        """What the options, once checked, say about a fit's logs and its network."""
        check(self)
        kind = self._KIND
        design: Any = self.architecture
        inputs, outputs = (_columns(name, getattr(self, name)) for name in ("inputs", kind.outputs_word))
        reader = LogReader.of(inputs, outputs, self).with_clock(self.clock)
        layout = replace(
            reader.layout, transform=transforms_of(self.transform), bounds=bounds_of(self.bounds)
        )
        count = len(layout.inputs)
        design = kind.architecture(design) if isinstance(design, str) else design
        if is_physical(design, count, len(outputs), self.hidden or kind.plan.sizes[0]):
            if self.memory:
                raise InputError("a physical cell has states of its own, so it takes no memory.")
            kind = PHYSICAL[kind]
        kind.check(count, self.warmup, self.memory)
        return replace(reader, layout=layout), NetworkSpec(design, kind, count, len(outputs))


def _columns(role: str, names: Any) -> tuple[str, ...]:
    columns = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"there are {len(columns):,} {role}; the limit is {MAX_COLUMNS:,}.")
    return columns


def _as_json(option: Any) -> Any:
    """A user's cell is code, which a model file never holds."""
    if isinstance(option, Architecture):
        return option.to_json()
    if isinstance(option, Settings):
        # Earlier releases know neither of these values, and open a file that omits them.
        return {name: x for name, x in asdict(option).items() if (name, x) not in _LATER_SETTINGS}
    if isinstance(option, Mapping):
        return {str(name): _as_json(value) for name, value in option.items()}
    if callable(option) or isinstance(option, Equations):
        return None
    return [*map(str, option)] if pd.api.types.is_list_like(option) else np.array(option).item()
