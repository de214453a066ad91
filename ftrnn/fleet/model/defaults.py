"""Every threshold that shapes a fleet model, each with its reason. Refused sizes are in `limits`."""

from dataclasses import dataclass, replace

import numpy as np

# Sources and targets

# A target has under this share of the labels of the fleet's upper quartile: it cannot pay its own way.
TARGET_SHARE = 0.25
# With this many labels a system determines its few parameters, however large its siblings are.
TARGET_LABELS = 2500
# As in the thesis, a target's errors are weighted up to the sources' size; past this it is only overfitted.
MAX_UPSAMPLING = 30
# Labelled rows in a block of a fold. Neighbouring rows are nearly copies, so blocks must be long.
MIN_BLOCK = 200
# In a few episodes, the first of so many parts is not learned from, up to so many rows.
SETTLING_PARTS, SETTLING = 20, 200

# Units of a system's own

# Every system gets them if the sources' levels typically differ by this many times what each moves. Up to
# there, a system's own offset and gains take up the difference.
UNLIKE_FLEET = 1.5
# In a fleet that is alike, one system gets them if its level or its size is off by this factor.
UNLIKE_SYSTEM = 5.0

# The search


@dataclass(frozen=True)
class Plan:
    """What the search tries, starting from the first of each; and how long networks train."""

    frames: tuple[tuple[int, int], ...]  # window and warm-up
    l2s: tuple[float, ...]
    pull: float  # before it is cross-validated
    most_updates: int  # for a member whose validation loss still falls
    sizes: tuple[int, ...] = (16, 24)  # hidden units
    pilot_updates: int = 40  # enough to rank candidates
    updates: int = 80  # validation errors have mostly stopped falling by then

    def for_labels(self, labels: int) -> "Plan":
        """A short log also tries a small network."""
        return replace(self, sizes=(*self.sizes, 8)) if labels < TARGET_LABELS else self

    def grown(self, labels: int, recording: float) -> "Plan":
        """For a sensor's large logs, whose recordings typically have so many rows.

        A short pilot always favours a small network and a short window, so it is not asked about those.
        """
        growth = min(labels / LARGE_LABELS, MOST_GROWTH)
        least = max(x for x in self.frames[:3] if x == self.frames[0] or MEMORY_SPANS * x[0] <= recording)
        updates = round(LARGE_UPDATES * growth)
        return replace(
            self,
            frames=tuple(max(x, least) for x in self.frames),
            l2s=(min(self.l2s),),
            sizes=(8 * round(LARGE_HIDDEN * growth ** (1 / 3) / 8),),
            pilot_updates=max(self.pilot_updates, updates // 10),
            updates=updates,
            most_updates=2 * updates,
        )


# Windows triple, to span seconds to hours in few tries.
# Simulators fit far more closely, so need weaker penalties.
SENSOR_PLAN = Plan(((16, 8), (48, 24), (144, 72), (432, 216)), (5e-5, 3e-4, 1e-5), 10.0, 400)
SIMULATOR_PLAN = Plan(((10, 0), (30, 0), (90, 0)), (1e-7, 1e-5, 1e-9), 0.1, 120)
# From so many labels on, a sensor has so many units and updates. Its updates grow in step with the labels
# and its units with their cube root, until there are so many times as many.
LARGE_LABELS, LARGE_HIDDEN, LARGE_UPDATES, MOST_GROWTH = 500_000, 32, 200, 4
# Members take turns among the pilots whose error is within this factor of the best. Seeds differ as much.
CLOSE = 1.15
# A longer window costs time and warm-up, so a pilot's error is charged this power of it: 4 % for thrice.
WINDOW_CHARGE = 0.035
# Of a source's own parameters about the fleet's mean: tight, so that what can be shared is shared.
SOURCE_VARIANCE = 0.002

# Linear states

# Steps. They triple, so that a few together follow any slow response.
TIME_CONSTANTS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
# A log must span a time constant so often to show it.
MEMORY_SPANS = 5
# An integral never forgets, and a wrong one runs away. So it must cut the squared error to this share.
INTEGRAL_GAIN = 0.25
# Each signal costs a weight for every unit, so more are merged. The regression's cost grows with its inputs'
# cube.
MAX_SIGNALS, MAX_LINEAR_INPUTS = 16, 60

# A cold start has settled once it adds less than this share to the squared error.
SETTLED = 0.25

# Training

# A member trains half as long again whenever the last third of its updates cut its validation loss to this
# share.
STILL_FALLING = 0.85
# A member draws new stretches from a mapped log after so many updates, which pass over them about twice.
DRAWN_UPDATES = 200
# A member's weight decay is at most this times the validation loss so far: less noise needs less decay.
DECAY_PER_LOSS = 0.02
# Labels in a gradient's batch, from at least so many windows that they span the operating conditions.
BATCH_LABELS, MIN_BATCH = 8000, 64
# A short log needs no more windows than cover each of its labels so often.
BATCH_COVER = 4
# A system's own parameters move only when it is drawn, so a large fleet's batch is up to this much larger.
MAX_FLEET_BATCH = 2
# The compiled loop runs so many windows of a system for the price of one.
WINDOWS_AT_ONCE = 16
# A stalled fit is noisy rather than done, so its batch grows, up to this factor.
MAX_BATCH_GROWTH = 4
# The loss is a mean over labels, so its curvature is near 1.
DAMPING = 0.03
# Updates without a better validation loss: at least so many, and this share of the most.
MIN_PATIENCE, PATIENCE_SHARE = 20, 1 / 6

# Time budgets

# The search, the training, and what follows must end at these shares of a budget.
SEARCH_ENDS, TRAINING_ENDS, WORK_ENDS = 0.4, 0.85, 0.95
# The least work of a fit, in multiplications by each weight: one update, and measuring its errors.
LEAST_PASSES = 400_000
# What one core does in a second. It is generous, so that only hopeless fits are refused.
MULTIPLICATIONS_A_SECOND = 1e10
# Any fit takes about this long to start, and overruns a smaller budget rather than fail.
STARTING_SECONDS = 2.0

# Free runs on held-out rows

# No standardised signal is this large.
DIVERGED = 100.0
# A sensor's scored steps, and the steps before them: far beyond the windows, to expose slow drift.
SENSOR_RUN = (250, 1000)
# A simulator's errors are kept apart by steps ahead, in bins that end at these.
HORIZONS = 2 ** np.arange(10)
# The steps ahead of its expected error.
STATED_HORIZON = 8
# A simulator also restarts this often, since its first steps after each start are few.
SHORT_RUN = 16
# Steps on which one network is judged. More would hardly change a mean error.
FREE_RUN_STEPS = 100_000
# Steps of all systems together in the table of held-out errors, and the consecutive windows in each sample.
HELD_OUT_STEPS, HELD_OUT_RUN = 200_000, 8

# Bands

# The levels at which the errors' quantiles are kept.
LEVELS = np.concatenate([np.linspace(0, 0.99, 100), [0.995, 0.998, 0.999]])
# A system's own errors count as much as the fleet's once it has this many labels.
FLEET_LABELS = 200
# Errors are kept apart by the predicted level: in at most so many equal groups, of at least so many labels.
PROFILE_GROUPS, PROFILE_LABELS = 12, 80
# The members' disagreement overstates errors in places, so it may explain only the rest of them.
LEAST_UNEXPLAINED = 0.25
# Members that were adapted on the same few labels err alike, so their disagreement counts so many times.
ADAPTED_DISAGREEMENT = 3.0
# From each member's posterior. With five members, twenty draws give a steady variance.
DRAWS = 4
# A model whose expected error is over this share of its baseline's is reported as no better.
NO_BETTER = 0.95
# An input is reported once it leaves its training range by this share of that range.
RANGE_MARGIN = 0.5

# The prior on a new system's parameters

# Candidates: the share of the prior's covariance that is equal in all directions, and the prior's strength.
ISOTROPIES = np.array([1, 0.3, 0.1, 0.01, 1e-3, 1e-4])
PULLS = np.logspace(-6, 5, 23)
# They are tried on sources with so many labels, each spanning so many rows.
TRIAL_COUNTS, TRIAL_SPACINGS = 8 * 2 ** np.arange(9), np.array([1, 16])
# Trials average over sources, pairs of a source and a member, and places in a log; more change little.
TRIAL_SOURCES, TRIAL_PAIRS, TRIAL_PLACEMENTS = 8, 16, 4
# Own parameters. A trial's cost grows with their cube, and a covariance's size with their square.
MAX_TRIAL_PARAMETERS = 400
# Of a system's own rows, for cross-validation.
OWN_BLOCKS = 5
# Those blocks are alike, so they flatter a weak prior. With no trials to go by, and in an update, the
# strongest prior is taken whose squared error on them is within this factor of the best.
NEARLY_BEST = 1.1
# The power of a system's own held-out error, beside the trials'.
OWN_SAY = 0.25

# Descriptors

# Beside a plane's variance of 1, that of a smooth departure from it; and the departure's length in standard
# deviations of a descriptor. It is long, since a few sources cannot show a wiggle.
CURVE = (10.0, 3.0)
# Candidates for the variance of a source about both. A few left-out sources would favour a large one by
# chance, so they get the first three.
SCATTERS = (1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0)
# So many sources take all descriptors: choosing among those would miss many that each help a little.
MANY_SOURCES = 8
# With fewer, at most this share of a descriptor's shuffles may do better, unless it cuts the error on sources
# that are left out to the second share.
DESCRIPTOR_LUCK, SURE_DESCRIPTOR = 0.1, 0.1
# The regression's cost grows with the cube of the sources, so it takes an even sample of so many.
DESCRIBED_SOURCES = 600
# Inside a network, a descriptor's slopes are held to zero as so many sources are to the fleet's mean.
SLOPE_PULL = 10

# A source's recent labels

# Candidates for the rate at which labels lose weight, over the length of its logs; 0 for no drift.
FORGETTING = (0.0, 3.0, 10.0)
# Its own parameters are held to the joint fit's by so many times the sources' pull.
RECENT_PULL = 3.0

# Adapting

# Levenberg-Marquardt ends when a step gains under this share; noise hides smaller gains.
ADAPT_TOLERANCE, ADAPT_STEPS = 1e-2, 40
# A longer log is sampled by evenly spaced windows. A source's covariance needs fewer than a fit.
ADAPT_SAMPLE, COVARIANCE_SAMPLE = 60_000, 8000
# A simulator's windows slide while that costs under this many steps: each start is a fresh draw of noise.
SLIDING_STEPS = 10_000

# The noise model

# Rows of the sources that it is learned on, in all; and the sets of labels that are drawn from them, for all
# outputs and at least for each.
NOISE_ROWS, NOISE_SETS, LEAST_SETS = 64_000, 96, 16
# Labels in a sensor's set and in a simulator's. A set's cost grows with their cube.
SET_LABELS, RUN_LABELS = 64, 80
# Labels that a sensor's set spans for each that it holds: from an analyser to a weekly sample.
SET_SPACINGS = (1, 4, 16, 100)
# Steps toward the most likely variances. The first cannot overshoot; the others are Newton's.
NOISE_STEPS, NOISE_SAFE_STEPS = 9, 3
# Time constants in steps: of a passing disturbance, and of what hardly changes within a log.
FAST_MEMORY, SLOW_MEMORY = 8, 30_000
# A sensor's processes by signal and time constant, each with the share of the held-out error that is added to
# its variance. The networks have seen every source, so later errors are larger and last longer. Without
# these floors, a passing misfit would be taken for a lasting change.
PROCESSES = {
    **{("LEVEL", 2): 1e-4, ("LEVEL", FAST_MEMORY): 1e-4, ("LEVEL", 32): 0.06},
    **{("LEVEL", 128): 0.06, ("LEVEL", 512): 0.06, ("LEVEL", SLOW_MEMORY): 0.5},
    **{("GAIN", FAST_MEMORY): 0.0, ("GAIN", 64): 0.0, ("GAIN", 512): 0.06, ("GAIN", SLOW_MEMORY): 0.2},
    **{("MODES", memory): 0.0 for memory in (FAST_MEMORY, 64, 512, SLOW_MEMORY)},
}
WHITE_FLOOR = 1e-4
# Tracked directions of the own parameters, and the isotropy of the prior that they are chosen under. More
# gained under 1 % on real logs. A simulator's are physical, so it changes as the sources differ.
SENSOR_MODES, SIMULATOR_MODES = (16, 1.0), (11, 0.01)
# They are chosen among at most so many, and on so many steps, which keeps a fit quick.
MODE_CANDIDATES, MODE_STEPS = 128, 4000
# A system in service may change by this share of a source's distance from the mean.
SENSOR_CHANGE, SIMULATOR_CHANGE = 0.25, 0.5

# Tracking

# An innovation of so many robust standard deviations is an outlier. It counts for less, unless the last one
# lay on the same side. From the second number on it is reported as wild. One beyond the third, which is in
# the output's standard deviations, does not count at all.
OUTLIER, WILD, IMPOSSIBLE = 7.0, 10.0, 50.0
# Readings that the running statistics average over: few enough to follow a storm.
RUNNING_MEMORY = 40.0
# The process noise on a sensor's slowest level and gain at each reading, as a share of the innovation's
# variance. Held-out rows flatter the network. So many readings can overrule it, while a few cannot.
READING_DRIFT = 1.5e-3
# Of the Student distribution that tracked bands are read from. Real errors have heavy tails.
BAND_FREEDOM = 8
# A simulator is also watched along so many modes. `track.watch.defaults` has the other thresholds of alarms.
ALARM_MODES = 2

# Updating

# Candidates for the drift since the last update, as shares of the prior's covariance.
DRIFTS = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10)
# Few labels favour a drift by chance, so `NEARLY_BEST` grows by the square of this number over theirs.
CHANCE_LABELS = 10
# New labels are spoilt if their squared error is so many times the old ones', and no drift explains it.
SPOILT = 4.0

# Comparing models

# The last share of the target's labels is the test, as it would be in service.
TEST_SHARE = 0.25
# Steps ahead for simulators: a controller's usual horizon.
COMPARED_HORIZON = 10
# Smaller gains than this are within the noise of one test.
CLEAR_GAIN = 0.95
