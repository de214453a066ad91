"""Sizes that are refused, well above real use."""

MIN_LABELS = 20
MIN_DESCRIBED = 3  # sources: two for a line, and one to test it
MAX_SYSTEMS = 100_000
MAX_COLUMNS = 2000
MAX_HIDDEN = 1024
MAX_MEMBERS = 1000
MAX_WINDOW = 20_000  # steps, for the warm-up too
MAX_PARAMETERS = 50_000_000  # of one member
MAX_OWN_PARAMETERS = 5000  # of one system, to adapt it
MAX_PHYSICAL_PARAMETERS = 1000  # of a physical cell: one system's and the shared. Its fit is dense in them.
MAX_VALUE = 1e100  # squares of larger values overflow their sums
MAX_COVARIANCE_NUMBERS = 3_000_000  # of all sources and members; more would cost as much as their training
MAX_TRACKED_OUTPUTS = 50  # a simulator's filter grows with their cube
MAX_STREAM_DELAY = 100_000  # rows that a stream keeps for their late readings
