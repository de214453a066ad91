"""The thresholds of fits with a physical cell. Constants count in multiples of their first values."""

from ftrnn.fleet.model.defaults import Plan

# A soft sensor's recordings of up to twice so many rows are run whole. A longer run's tape takes much memory.
WINDOW = 4096
# Each pilot goes on from the last: toward longer windows, and then toward a freer learned term.
_L2S = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-9)
SENSOR_PLAN = Plan(((WINDOW, 0),), _L2S, 0.0, 0, sizes=(8,))
SIMULATOR_PLAN = Plan(tuple((10 * 3**at, 0) for at in range(7)), _L2S, 0.0, 0, sizes=(8,))
# A run's first rows are not learned from while their squared errors are so many times the usual, up to
# this share of the labels. A smaller excess is common where a law is only rough.
UNSETTLED, UNSETTLED_SHARE = 10.0, 0.3

# Without a prior, the standard deviation of a constant and of a positive one's logarithm. They only keep
# what the logs leave open from running away.
VAGUE, VAGUE_LOGARITHM = 100.0, 5.0
# The latter while a fold is held out. That fold may be all that shows a constant, and a logarithm that has
# drifted far has no slope left by which the last fit could bring it back.
CAUTIOUS_LOGARITHM = 1.0
# How far a constant differs between systems, until several of them show it.
SCATTER = 0.3
# Of a standardised error. Below it, rounding hides which directions the logs leave open.
LEAST_VARIANCE = 1e-8
# A fit ends when a step promises less than this, in squared standard errors.
TOLERANCE = 0.01
# The systems' scatter is estimated so often in a fit, each time by so many steps of EM.
SCATTER_ROUNDS, SCATTER_STEPS = 4, 10
# Stretches of a system's labels whose errors count as independent. Fewer make noisy error bars, and more
# miss errors that last.
BLOCKS = 10
# Errors are followed for up to so many steps, while their correlation exceeds so many standard errors.
MAX_LAG, CLEAR_CORRELATION = 1024, 3.0
# Two constants are confounded if the logs leave both open by more than their size and they correlate by the
# first number, or leave one open and they correlate by the second.
CONFOUNDED = (0.3, 0.95)
