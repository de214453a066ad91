"""The thresholds of the alarms. The page for maintainers says what goes wrong without them."""

# Steps in a block. Fewer would lean on how errors follow one another, and more would date coarsely.
BLOCK_STEPS = 16
# A sound channel's variances, in squared expected errors: that of one label, that of a block which more
# labels do not lessen, a wander's, and a lasting level's. A system's own blocks then scale all four.
LABEL_NOISE, BLOCK_NOISE, WANDER, LASTING = 0.6, 0.1, 0.02, 0.04
# The wander's time constant, in blocks.
WANDER_BLOCKS = 16
# The prior scale counts as so many blocks.
PRIOR_BLOCKS = 16.0
# Alone, a quiet spell does not show that the hard cases have gone. Among siblings, they are shared.
LEAST_SCALES = 0.5, 0.01
# Among siblings, the prior scale is so many times the one that their median deviation suggests.
SIBLING_TAILS = 2.0
# Fewer siblings have no median that a fault of one would leave alone.
LEAST_SIBLINGS = 3
# Beyond so many standard deviations, a block counts by the cube root of its distance.
BLOCK_OUTLIER = 2.5
# A mean square below this share of the expected one is no better a sign than one at it.
LEAST_MISFIT = 0.25
# A block whose readings are below this share of the expected ones is dead.
DEAD = 0.02
# Half of the rate of false alarms is spent by this block. Each channel has about so many tries at each.
HALF_SPENT, TRIES = 64, 2

# An input counts as new once it leaves the fleet's range by this share of it.
FLEET_MARGIN = 0.1
# Beyond that, an output is in doubt by this share of its standard deviation for each of the input's.
EXTRAPOLATION = 0.1
# With more than this share of its rows outside, too little of a log is judged to call it usual.
MUCH_OUTSIDE = 0.25
# An output is silent after so many of its usual intervals without a reading.
SILENCE = 5
# A change that is seen within so many blocks counts as detectable.
PROMPT_BLOCKS = 7
# Two changes in a row are one if their sizes are within this factor, or the first has only so many blocks.
ALIKE, BRIEF = 1.5, 3
# An input with hardly any effect explains any trend by a huge gain. A reversed sign is -2.
MOST_INPUT_GAIN = 3.0
# The size of a state file: the blocks that it keeps, those whose rows it keeps, and the candidates for the
# onset of a change.
KEPT_BLOCKS, DATED_BLOCKS, CANDIDATES = 400, 5, 10

# A constant's direction is right only to first order, and once the change has settled. So another cause is
# its rival if it explains this share of what the best does, and leaves at most so many times as much. No
# cause counts as leaving less than the last share.
RIVAL, RIVAL_LEAVES, LEAST_LEFT = 0.97, 3.0, 0.002
