"""The sizes that several parts of a fit must agree on. The others stand beside their code."""

# Input that is refused, in characters.
LONGEST_CELL = 10_000_000
LONGEST_LABEL = 1000  # every prediction takes the room of the longest

# The sample on which choices are made.
SAMPLE_ROWS = 50_000  # more would move no choice
SAMPLE_ENTRIES = 2**21  # 16 MB, so that wide rows come in smaller numbers
FEWEST_SAMPLED = 2000  # however wide the rows are, validation needs this many

# The rows to which local fits, and an additive model under rules, are fitted.
MOST_ROWS = 1_000_000
MOST_ENTRIES = 2**24  # fewer rows if they are wide: 128 MB

# Automatic numbers of references. Time grows with their square.
MOST_REFERENCES = 4000  # an exact search for alpha then takes a few seconds
MOST_GRAPH_REFERENCES = 2000  # half as many, since each graph tried costs a fit
MOST_CLUSTERS = 1000  # beyond this, k-means costs more than the solve

# Wide tables, and many classes.
WEIGHTED_COLUMNS = 300  # the most that all get weights of their own, or a full metric
FEW_CLASSES = 5  # more, told apart by numbers alone, are mostly shapes, which are not additive

# Rows that are held out, or that stand in for all.
CALIBRATION_ROWS = 600  # when no search pays for more; a 90% quantile is then good to 1.2 points
MOST_SEARCH_ROWS = 20_000  # that judge alpha on the Nyström route
INTERVAL_ROWS = 4000  # errors that a model keeps; a 99% interval then rests on 20 in each tail
INSPECTION_ROWS = 400  # gives each importance to a few per cent of itself

# Methods that pay only on one side of a size.
LIKELIHOOD_ROWS = 100  # up to so many, a few rows at the edges would decide leave-one-out
GRID_ROWS = 300  # up to so many units, searches start from a coarse grid, not from one guess
GRAPH_SEARCH_ROWS = 5000  # above this, only the most usual graph is tried


def rows_in_memory(n_columns: int) -> int:
    """Return the most rows that a term may hold at once."""
    return min(MOST_ROWS, MOST_ENTRIES // n_columns)
