"""The soft sensor and the simulator, on pandas tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytensor.tensor import TensorVariable

from ftrnn.data.rows import Row
from ftrnn.fleet.methods import FleetModel
from ftrnn.fleet.model.fitted_cell import checked_tensor
from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR
from ftrnn.fleet.model.physical import in_pytensor
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.stream import Stream


@dataclass(eq=False)
class SoftSensor(FleetModel):
    """Predicts outputs from the inputs so far, for one system or a fleet.

    A size or penalty that is None is chosen on the latest rows of the training logs.

    Parameters
    ----------
    inputs : list of str
        The columns that the model reads.
    outputs : list of str
        The columns that it predicts. An empty cell in a training log is a row without a label.
    transform : dict or None
        ``"sqrt"`` or ``"log"`` for some outputs. They are learned so, and given in the log's units.
    bounds : dict or None
        ``(low, high)`` for some outputs, with None for an open end. Predictions and bands stay within.
    architecture : str, Architecture, Equations or callable
        ``"default"``, ``"pooled"``, ``"described"``, one of the thesis's (``"rnn"``, ``"naive"``,
        ``"rnn+id"``, ``"tensor"``, ``"ftrnn"``, ``"linear"``), an `ftrnn.nn.Architecture`,
        `ftrnn.nn.Equations`, or your own cell.
    hidden : int or None
        The number of hidden units.
    window : int or None
        The scored steps in a training window. It should span the system's memory.
    warmup : int or None
        The unscored steps before them. By default half the window, and at least 8.
    memory : int or None
        The longest time constant, in steps, of the linear states: moving means of the inputs that the units
        read too. 0 is none. It is only chosen if `window` is.
    l2 : float or None
        The weight decay, beside half the mean squared standardised error.
    pull : float or None
        How strongly a little-observed system is drawn toward the others' mean, counted in labelled rows.
    members : int
        The number of networks that are averaged.
    restarts : int
        Each member is the best of this many fits.
    updates : int or None
        The most updates for one network. By default it trains while its validation error falls fast.
    optimizer : Settings or None
        An `ftrnn.optimize.Settings`, in place of those that follow from the window.
    loss : str
        ``"squared"``, or ``"log_cosh"``, which counts errors beyond a standard deviation only linearly.
    seed : int
        One seed gives one model.
    time_column : str or None
        The column of time stamps, or two as ``"DATE,TIME"``. Without it, each row is one step.
    time_format : str or None
        The stamps' ``strftime`` pattern, for spellings that are not read without one.
    time_unit : str or None
        What numeric stamps count: ``ns``, ``us``, ``ms``, ``s``, ``min``, ``h`` or ``d``.
    resample : str, float or None
        Average rows into steps of this length, such as ``"10min"``.
    system_column : str or None
        The column that names each row's system, where one table holds several.
    episode_column : str or None
        The column that names each row's recording. The state never carries from one into another.
    tag_column, value_column : str or None
        For a table with one reading in each row: the columns of the signal's name and of its value.
    missing : list or None
        Words and numbers that stand for a missing value, such as ``["Bad", -9999]``.
    hold : list of str or None
        Inputs that are logged only when they change. They keep their value across gaps of any length.
    sum : list of str or None
        Inputs of events, such as doses. They are summed within a step, and are 0 where there is none.
    clock : list of str or None
        Any of ``"day"``, ``"week"`` and ``"year"``. Each adds inputs that are made from the time stamps.
    changes_only : list of str or None
        Outputs that repeat their last measurement. Only the rows where they change are labels.
    keep_wild : bool
        Keep values that lie far outside the rest of their column. By default they are left out.
    file_options : dict or None
        For `read`: other fields of `ftrnn.data.ReadOptions`, such as ``{"decimal": ","}``.

    Attributes
    ----------
    systems_ : list of str
        The names of the systems that the model has.
    chosen_ : dict
        ``hidden``, ``window``, ``warmup``, ``memory``, ``l2`` and ``pull``, as given or chosen. Where the
        members differ, a size is the largest.
    history_ : DataFrame
        Each member's training and validation loss after each update.
    cut_short_, interrupted_ : bool
        Whether the clock or Ctrl-C ended the work early, and whether it was Ctrl-C in the last `fit`.
    adapted_ : list of str
        The systems that the last `adapt` fitted.

    Examples
    --------
    ```python
    sensor = SoftSensor(["AT", "TIT"], ["NOX"]).fit({"north": north, "south": south})
    sensor.adapt({"new": first_week})
    sensor.predict(later, "new", interval=0.9)
    ```
    """

    outputs: Sequence[str]
    _KIND = SENSOR

    def stream(
        self, system: str | None = None, *, interval: float | None = None, track: bool = False, delay: int = 0
    ) -> Stream:
        """The model, to be stepped one row at a time.

        Parameters
        ----------
        system
            It may be left out if the model has one.
        interval, track, delay
            As for `predict`.
        """
        return Stream(System.of(self._fitted, system), None, interval, track, delay)

    def graph(self, system: str | None = None) -> Callable[[Any], TensorVariable]:
        """A function from inputs to a PyTensor expression that equals `predict`.

        Inputs and outputs are (windows, steps, columns), in the log's units and the model's order of columns.
        The expression holds a copy of the weights, so a later `fit` or `adapt` does not change it.

        Parameters
        ----------
        system
            It may be left out if the model has one.

        Examples
        --------
        ```python
        inputs = pytensor.tensor.tensor3()
        last = sensor.graph("north")(inputs)[:, -1].sum()
        slopes = pytensor.function([inputs], pytensor.grad(last, inputs))
        ```
        """
        fitted = System.of(self._fitted, system)

        def outputs(inputs: Any) -> TensorVariable:
            inputs = checked_tensor(inputs, "inputs", ("windows", "steps"), fitted.layout.inputs)
            run = fitted.dynamics.graph(fitted.own, inputs[:, 0], inputs)
            return fitted.layout.output_map.outward(run, in_pytensor)

        return outputs


@dataclass(eq=False)
class Simulator(FleetModel):
    """Predicts states from a first state and the inputs, for one system or a fleet.

    Row t of a log holds the state at t and the input that is applied at t. The fitted attributes are those
    of `SoftSensor`, which also explains the options at more length.

    Parameters
    ----------
    inputs : list of str
        The columns that drive the system. There may be none.
    states : list of str
        The columns that it predicts, and starts from.
    transform, bounds : dict or None
        For some states: ``"sqrt"`` or ``"log"`` to learn on, and ``(low, high)`` for predictions to keep to.
    architecture : str, Architecture, Equations or callable
        A name, an `ftrnn.nn.Architecture`, `ftrnn.nn.Equations`, or a cell of your own.
    hidden, window : int or None
        The number of hidden units, and of steps in a training window. None is chosen on held-out rows.
    warmup, memory : int or None
        A simulator starts from a logged state, and takes no linear states. Only a physical cell takes a
        warm-up, for the states that are not measured.
    l2, pull : float or None
        The weight decay, and the pull of a little-observed system toward the others' mean. None is chosen.
    members, restarts : int
        The number of networks that are averaged, and of fits that each is the best of.
    updates : int or None
        The most updates for one network.
    optimizer : Settings or None
        In place of the settings that follow from the window.
    loss : str
        ``"squared"`` or ``"log_cosh"``.
    seed : int
        One seed gives one model.
    time_column, time_format, time_unit : str or None
        The column of time stamps, their ``strftime`` pattern, and the unit of numeric ones.
    resample : str, float or None
        Average rows into steps of this length.
    system_column, episode_column : str or None
        The columns that name each row's system and its recording.
    tag_column, value_column : str or None
        For a table with one reading in each row: the columns of the signal's name and of its value.
    missing : list or None
        Words and numbers that stand for a missing value.
    hold, changes_only : list of str or None
        Inputs that are logged only when they change, and states that repeat their last measurement.
    sum, clock : list of str or None
        Inputs of events, and the cycles (``"day"``, ``"week"``, ``"year"``) that add inputs from the stamps.
    keep_wild : bool
        Keep values that lie far outside the rest of their column.
    file_options : dict or None
        For `read`: other fields of `ftrnn.data.ReadOptions`.

    Examples
    --------
    ```python
    car = Simulator(["throttle"], ["position", "velocity"]).fit(episodes)
    car.score(later, horizon=10)
    ```
    """

    states: Sequence[str]
    _KIND = SIMULATOR

    def stream(
        self,
        first_state: Row | None = None,
        system: str | None = None,
        *,
        interval: float | None = None,
        track: bool = False,
        delay: int = 0,
    ) -> Stream:
        """The model, to be stepped one row at a time.

        Parameters
        ----------
        first_state
            A mapping by column, or values in the order of `states`. With `track` it is the first row's
            measurement, and may be incomplete or left out.
        system
            It may be left out if the model has one.
        interval, track, delay
            As for `predict`.
        """
        return Stream(System.of(self._fitted, system), first_state, interval, track, delay)

    def graph(self, system: str | None = None) -> Callable[[Any, Any], TensorVariable]:
        """A function from a first state and inputs to a PyTensor expression of the state after each input.

        The first state is (windows, states); inputs and the result are (windows, steps, columns). All are in
        the log's units and the model's order of columns. The expression holds a copy of the weights.

        Parameters
        ----------
        system
            It may be left out if the model has one.

        Examples
        --------
        ```python
        first, plan = pytensor.tensor.matrix(), pytensor.tensor.tensor3()
        cost = (car.graph()(first, plan) ** 2).sum()
        slopes = pytensor.function([first, plan], pytensor.grad(cost, plan))
        ```
        """
        fitted = System.of(self._fitted, system)

        def states(first_state: Any, inputs: Any) -> TensorVariable:
            first_state = checked_tensor(first_state, "the first state", ("windows",), fitted.layout.outputs)
            inputs = checked_tensor(inputs, "inputs", ("windows", "steps"), fitted.layout.inputs)
            output_map = fitted.layout.output_map
            run = fitted.dynamics.graph(fitted.own, output_map.inward(first_state, in_pytensor), inputs)
            return output_map.outward(run, in_pytensor)

        return states
