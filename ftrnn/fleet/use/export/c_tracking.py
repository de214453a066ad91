"""A soft sensor's filter in C, for readings that arrive with their row. It is printed from `track.kalman`.

The change of the outputs along each mode is a finite difference, from one more copy of the first member.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.codegen.c_functions import CFunctions, Value
from ftrnn.errors import InputError
from ftrnn.fleet.model.noise import FIRST_MODE, NoiseModel
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track import kalman
from ftrnn.fleet.track.state_space import noise_of, state_space

_NUDGES = {"float64": 1e-5, "float32": 1e-2}  # along a mode; rounding must not drown the difference

_INTERFACE = """
/* Call it after a step, with that row's measured outputs. Give NAN for one that was not measured. */
void {name}_read({real} *state, const {real} *readings);
"""

_DEFINITIONS = """
/* A Kalman filter on the free run's errors, which are in standard deviations of the outputs.
 * filter[0] counts the steps since the start or the last reading. filter[1] is 1 after a reading. */
{functions}

static void {name}_filter_forget({real} *filter)
{{
    for (int g = 0; g < {groups}; g++) {reset};
    for (int i = 0; i < {upper}_OUTPUTS * {signal_count}; i++) filter[{signals} + i] = ({real})NAN;
    filter[0] = filter[1] = 0;
}}

static void {name}_filter_correct({real} *filter, {real} each[][{upper}_OUTPUTS], {real} *outputs)
{{
    {real} work[3 * {size}];
    filter[0] += 1;
    {decay};
    for (int o = 0; o < {upper}_OUTPUTS; o++) {{
        {real} *signals = filter + {signals} + o * {signal_count};
        signals[0] = 1;
        signals[1] = (outputs[o] - {centre}[o]) / {spread}[o];
        for (int k = 0; k < {modes}; k++)
            signals[2 + k] = (each[{averaged} + k][o] - each[0][o]) / ({nudge} * {spread}[o])
                - {mode_centres}[o * {modes} + k];
        if (filter[1] != 0) outputs[o] = {centre}[o] + {spread}[o] * {forecast};
    }}
}}

void {name}_read({real} *state, const {real} *readings)
{{
    {real} work[3 * {size}], known[{upper}_OUTPUTS], *filter = state + {filter_at};
    if ({name}_status(state) & {upper}_NO_OUTPUT) return;
    for (int o = 0; o < {upper}_OUTPUTS; o++) known[o] = readings[o];
{map_readings}    for (int o = 0; o < {upper}_OUTPUTS; o++) {{
        {real} *signals = filter + {signals} + o * {signal_count};
        {real} reading = (known[o] - {centre}[o]) / {spread}[o];
        if (!isfinite(reading) || !isfinite(signals[1])) continue;
        for (int g = 0; g < {groups} && filter[0] > 0; g++) {time_update};
        filter[0] = 0;
        filter[1] = 1;
        {measurement_update};
    }}
}}
"""


@dataclass(frozen=True)
class Tracking:
    system: System
    precision: str

    def __post_init__(self) -> None:
        if self.system.measured_states:
            raise InputError(
                "only a soft sensor's filter is exported. Start a simulator from each measured state."
            )

    @cached_property
    def _noise(self) -> NoiseModel:
        return noise_of(self.system)

    def with_nudged_members(self) -> System:
        """With one more member for each mode."""
        dynamics, own, modes = self.system.dynamics, self.system.own, self._noise.modes
        weights = dynamics.weights.members([*range(len(own)), *[0] * len(modes)])
        own = np.concatenate([own, own[:1] + _NUDGES[self.precision] * modes[:, None]])
        return replace(self.system, dynamics=replace(dynamics, weights=weights), own=own)

    @property
    def _offsets(self) -> list[int]:
        """Of the signals, the running statistics, the means and the covariances; then the size of all."""
        latent, (outputs, modes) = self._noise.in_groups(), self._noise.centres.shape
        size, groups = len(latent.rates), latent.groups[-1] + 1
        return np.cumsum(
            [2, outputs * (FIRST_MODE + modes), outputs * kalman.STATISTICS, groups * size, groups * size**2]
        ).tolist()

    @property
    def state_size(self) -> int:
        return self._offsets[-1]

    def code(self, fields: dict[str, object]) -> dict[str, str]:
        """The pieces that `c_source` leaves room for."""
        at = f"state + {fields['filter_at']}"
        return {
            "filter_interface": _INTERFACE.format(**fields),
            "filter_definitions": _DEFINITIONS.format(**fields, **self._printed(fields)),
            "filter_start": f"    {fields['name']}_filter_forget({at});\n",
            "filter_step": f"    if (ready) {fields['name']}_filter_correct({at}, each, outputs);\n",
        }

    def _printed(self, fields: dict[str, object]) -> dict[str, object]:
        c, noise, rules = (
            CFunctions(f"{fields['name']}_filter_", str(fields["real"])),
            self._noise,
            kalman.Rules(),
        )
        space, scaling = state_space(self.system, noise), self.system.dynamics.scalings.outputs
        size, (outputs, modes) = len(space.rates), noise.centres.shape
        signals_at, statistics_at, means_at, covariances_at, _ = self._offsets
        statistics = Value(f"filter + {statistics_at}", shape=(outputs, kalman.STATISTICS))

        def estimate(group: str) -> tuple[Value, Value]:
            mean = Value(f"filter + {means_at} + {group} * {size}", shape=(size,))
            return mean, Value(f"filter + {covariances_at} + {group} * {size**2}", shape=(size, size))

        each = estimate("g")
        mean, covariance = estimate(f"{c.used(c.constant('groups', space.groups)).text}[o]")
        own_statistics = Value(f"{statistics.text} + o * {kalman.STATISTICS}", shape=(kalman.STATISTICS,))
        work, kept = Value("work", shape=(3, size)), Value(f"work + {size}", shape=(size,))
        output, steps, signals = (
            Value("o", False),
            Value("filter[0]"),
            Value("signals", shape=(FIRST_MODE + modes,)),
        )
        values = {
            "reset": c.call(kalman.reset, space, *each, statistics),
            "decay": c.call(kalman.decay, space, steps, kept),
            "forecast": c.call(kalman.forecast, space, output, signals, steps, mean, work),
            "time_update": c.call(kalman.time_update, space, steps, *each, kept),
            "measurement_update": c.call(
                kalman.measurement_update,
                *(space, rules, output, Value("reading"), signals, mean, covariance, own_statistics, work),
            ),
        }
        constants = {"centre": scaling.mean, "spread": scaling.spread, "mode_centres": noise.centres}
        values |= {name: c.used(c.constant(name, x)) for name, x in constants.items()}
        values["nudge"] = c.constant("nudge", _NUDGES[self.precision])
        sizes = {"size": size, "modes": modes, "signals": signals_at, "signal_count": FIRST_MODE + modes}
        sizes["groups"] = space.groups[-1] + 1
        return {name: x.text for name, x in values.items()} | sizes | {"functions": c.source}
