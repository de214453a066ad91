"""A soft sensor's filter in C: `track.sensor_filter`, for readings that arrive with their row.

The change of the outputs along each mode is a finite difference, from one more copy of the first member.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.codegen.c_printer import c_numbers
from ftrnn.errors import InputError
from ftrnn.fleet.model.default_noise import noise_of
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.noise import NoiseModel
from ftrnn.fleet.track.readings import HASTE, MISS, NORMAL_MISS, Rules, first_habits

_NUDGES = {"float64": 1e-5, "float32": 1e-2}  # along a mode; rounding must not drown the difference

_INTERFACE = """
/* Call it after a step, with that row's measured outputs. Give NAN for one that was not measured. */
void {name}_read({real} *state, const {real} *readings);
"""

_DEFINITIONS = """
/* A Kalman filter on the free run's errors, which are in standard deviations of the outputs. */
enum {{ N = {size}, SIGNALS = {signal_count}, OUTPUTS = {upper}_OUTPUTS }};
/* Where the filter keeps each thing. WAITED counts the steps since the last reading, and is -1 before one. */
enum {{ WAITED, MISS, FAR = MISS + OUTPUTS, LEAN = FAR + OUTPUTS, HASTE = LEAN + OUTPUTS,
       SEEN = HASTE + OUTPUTS, MEAN = SEEN + OUTPUTS * SIGNALS, COVARIANCE = MEAN + N }};

{tables}

static void forget({real} *filter)
{{
    for (int i = 0; i < COVARIANCE + N * N; i++) filter[i] = 0;
    for (int i = 0; i < N; i++) filter[COVARIANCE + i * N + i] = 1;
    for (int o = 0; o < OUTPUTS; o++) {{
        filter[MISS + o] = first_miss[o];
        filter[HASTE + o] = least_haste;
        filter[SEEN + o * SIGNALS + 1] = ({real})NAN;
    }}
    filter[WAITED] = -1;
}}

/* Move N coefficients, which lie `stride` apart, on by so many steps. Two in a row may make up a cycle. */
static void fade({real} *x, int stride, const {real} *kept, {real} steps)
{{
    for (int i = 0; i < N; i++) x[i * stride] *= kept[i];
    for (int i = 0; i + 1 < N; i++) {{
        if (turns[i] != 0) {{
            {real} c = cos{f}(turns[i] * steps), s = sin{f}(turns[i] * steps);
            {real} one = x[i * stride], other = x[(i + 1) * stride];
            x[i * stride] = c * one + s * other;
            x[(i + 1) * stride] = c * other - s * one;
        }}
    }}
}}

static void shares_kept({real} *kept, {real} steps)
{{
    for (int i = 0; i < N; i++) kept[i] = exp{f}(-fmin{f}(rates[i] * steps, 50));
}}

/* What the filter expects of output o, and how much each coefficient adds to that. */
static {real} expected(const {real} *filter, const {real} *mean, int o, {real} *loads)
{{
    const {real} *seen = filter + SEEN + o * SIGNALS;
    {real} total = trust[o] * seen[1];
    for (int i = 0; i < N; i++) {{
        loads[i] = loadings[o * N + i] * seen[signals[i]];
        total += loads[i] * mean[i];
    }}
    return total;
}}

static void correct({real} *filter, {real} each[][OUTPUTS], {real} *outputs)
{{
    {real} mean[N], kept[N], loads[N];
    for (int o = 0; o < OUTPUTS; o++) {{
        {real} *seen = filter + SEEN + o * SIGNALS;
        seen[0] = 1;
        seen[1] = (outputs[o] - centre[o]) / spread[o];
        for (int k = 0; k < SIGNALS - 2; k++)
            seen[2 + k] = (each[{averaged} + k][o] - each[0][o]) / (nudge * spread[o])
                - mode_centres[o * (SIGNALS - 2) + k];
    }}
    if (filter[WAITED] < 0) return;
    filter[WAITED] += 1;
    shares_kept(kept, filter[WAITED]);
    for (int i = 0; i < N; i++) mean[i] = filter[MEAN + i];
    fade(mean, 1, kept, filter[WAITED]);
    for (int o = 0; o < OUTPUTS; o++) outputs[o] = centre[o] + spread[o] * expected(filter, mean, o, loads);
}}

static void catch_up({real} *filter)
{{
    {real} kept[N], *covariance = filter + COVARIANCE, steps = filter[WAITED];
    filter[WAITED] = 0;
    if (steps <= 0) return;
    shares_kept(kept, steps);
    fade(filter + MEAN, 1, kept, steps);
    for (int i = 0; i < N; i++) fade(covariance + i, N, kept, steps);
    for (int i = 0; i < N; i++) fade(covariance + i * N, 1, kept, steps);
    for (int i = 0; i < N; i++) covariance[i * N + i] += 1 - kept[i] * kept[i];
}}

static void take({real} *filter, int o, {real} reading)
{{
    {real} loads[N], cross[N], *covariance = filter + COVARIANCE, variance = white[o];
    {real} error = reading - expected(filter, filter + MEAN, o, loads), size, miss, excess, bounded, added[2];
    int is_far, jump;
    for (int i = 0; i < N; i++) {{
        cross[i] = 0;
        for (int j = 0; j < N; j++) cross[i] += covariance[i * N + j] * loads[j];
        variance += loads[i] * cross[i];
    }}

    /* One far reading is doubted. A second on the same side is a jump of the level. */
    size = error / sqrt{f}(variance);
    miss = size * normal_miss / filter[MISS + o];
    if (fabs{f}(miss) > far_miss && miss * filter[FAR + o] < 0) {{ /* the readings have become noisier */
        filter[MISS + o] *= fmin{f}(fabs{f}(miss), fabs{f}(filter[FAR + o])) / 2;
        miss = size * normal_miss / filter[MISS + o];
    }}
    excess = miss * miss / (far_miss * far_miss);
    is_far = excess > 1;
    jump = is_far && miss * filter[FAR + o] > 0;
    filter[FAR + o] = is_far ? miss : 0;
    size = fmin{f}(fabs{f}(size), 4 * filter[MISS + o]);
    filter[MISS + o] = fmax{f}(filter[MISS + o] + (size - filter[MISS + o]) / miss_memory, 1e-3{f});

    /* The level moves faster while the misses keep their sign. */
    bounded = fmin{f}(fmax{f}(miss, -2), 2);
    filter[HASTE + o] += haste_rate * (bounded * filter[LEAN + o] * sqrt{f}(15) - 0.2{f});
    filter[HASTE + o] = fmin{f}(fmax{f}(filter[HASTE + o], least_haste), 0);
    filter[LEAN + o] += (bounded - filter[LEAN + o]) / 8;

    added[0] = variance * (jump ? excess : exp{f}(filter[HASTE + o]));
    added[1] = variance * gain_haste;
    for (int k = 0; k < 2; k++) {{
        int i = k ? gains[o] : levels[o];
        if (i >= 0) {{
            {real} more = added[k] / (loadings[o * N + i] * loadings[o * N + i]);
            covariance[i * N + i] += more;
            cross[i] += more * loads[i];
            variance += more * loads[i] * loads[i];
        }}
    }}
    if (is_far && !jump) variance *= excess * excess;
    for (int i = 0; i < N; i++) {{
        filter[MEAN + i] += cross[i] * error / variance;
        for (int j = 0; j < N; j++) covariance[i * N + j] -= cross[i] * cross[j] / variance;
    }}
}}

void {name}_read({real} *state, const {real} *readings)
{{
    {real} *filter = state + {filter_at};
    if ({name}_status(state) & {upper}_NO_OUTPUT) return;
    for (int o = 0; o < OUTPUTS; o++) {{
        {real} reading = (readings[o] - centre[o]) / spread[o];
        if (fabs{f}(reading) <= impossible && isfinite(filter[SEEN + o * SIGNALS + 1])) {{
            catch_up(filter);
            take(filter, o, reading);
        }}
    }}
}}
"""


@dataclass(frozen=True)
class Tracking:
    model: Model
    system: str
    precision: str

    def __post_init__(self) -> None:
        if self.model.kind.copied_rows:
            raise InputError(
                "only a soft sensor's filter is exported. Start a simulator from each measured state."
            )

    @cached_property
    def _noise(self) -> NoiseModel:
        return noise_of(self.model, self.system)

    def with_nudged_members(self) -> Model:
        """The system alone, with one more member for each mode."""
        model, own, modes = self.model, self.model.own_of(self.system), self._noise.modes
        weights = model.step.weights.members([*range(len(own)), *[0] * len(modes)])
        own = np.concatenate([own, own[:1] + _NUDGES[self.precision] * modes[:, None]])
        widened = replace(model, step=replace(model.step, weights=weights))
        alone = widened.with_systems({self.system: model.systems[self.system]}, own)
        vars(alone)["seen"] = model.seen
        return alone

    @property
    def state_size(self) -> int:
        noise = self._noise
        size = len(noise.latent.rates)
        return 1 + len(noise.white) * (6 + len(noise.modes)) + size + size**2

    def code(self, fields: dict[str, object]) -> dict[str, str]:
        """The pieces that `c_source` leaves room for."""
        at = f"state + {fields['filter_at']}"
        return {
            "filter_interface": _INTERFACE.format(**fields),
            "filter_definitions": self._definitions(fields),
            "filter_start": f"    {fields['name']}_filter_forget({at});\n",
            "filter_step": f"    if (ready) {fields['name']}_filter_correct({at}, each, outputs);\n",
        }

    def _definitions(self, fields: dict[str, object]) -> str:
        noise, rules, scaling, real = (
            self._noise,
            Rules(),
            self.model.step.scalings.outputs,
            str(fields["real"]),
        )
        habits, latent = first_habits(self.model.systems[self.system].error_ratio, rules), noise.latent
        numbers = {
            "nudge": _NUDGES[self.precision],
            "normal_miss": NORMAL_MISS,
            "far_miss": rules.far,
            "impossible": rules.impossible,
            "miss_memory": rules.miss_memory,
            "least_haste": habits[0, HASTE],
            "haste_rate": rules.haste_rate,
            "gain_haste": rules.gain_haste,
        }
        lists = {
            "centre": scaling.mean,
            "spread": scaling.spread,
            "trust": noise.trust,
            "white": noise.white,
            "first_miss": habits[:, MISS],
            "mode_centres": np.append(noise.centres, 0),  # C has no empty arrays
            "rates": latent.rates,
            "turns": latent.turns,
            "loadings": latent.loadings,
        }
        indices = {"signals": latent.signals, "levels": latent.levels, "gains": latent.gains}
        tables = [
            *(f"static const {real} {name} = {c_numbers([x], real)};" for name, x in numbers.items()),
            *(f"static const {real} {name}[] = {{{c_numbers(x.flat, real)}}};" for name, x in lists.items()),
            *(f"static const int {name}[] = {{{', '.join(map(str, x))}}};" for name, x in indices.items()),
        ]
        sizes = {"size": len(latent.rates), "signal_count": 2 + len(noise.modes)}
        source = _DEFINITIONS.format(**fields, **sizes, tables="\n".join(tables), f="f" * (real == "float"))
        return _with_prefix(source, f"{fields['name']}_filter_")


def _with_prefix(source: str, prefix: str) -> str:
    """Rename all that the source declares at file scope, so that it meets no other model's and no macro."""
    statics = re.findall(r"^static [\w ]*?(\w+)(?:\(|\[| =)", source, re.MULTILINE)
    enumerators = [
        x for body in re.findall(r"enum \{([^}]*)", source) for x in re.findall(r"(?:^|,)\s*(\w+)", body)
    ]
    comment_or_name = rf"/\*.*?\*/|\b({'|'.join([*statics, *enumerators])})\b"
    return re.sub(comment_or_name, lambda found: prefix * bool(found[1]) + found[0], source)
