"""Every size at which a fit changes its method, and the reason for it."""

# The sample on which choices are made.
SAMPLE_ROWS = 50_000  # more would move no choice
SAMPLE_ENTRIES = 2**21  # 16 MB, so that wide rows come in smaller numbers
FEWEST_SAMPLED = 2000  # however wide the rows are, validation needs this many

# Automatic numbers of references. Time grows with their square.
MOST_REFERENCES = 4000  # an exact search for alpha then takes a few seconds
MOST_GRAPH_REFERENCES = 2000  # half as many, since each graph tried costs a fit
MOST_CLUSTERS = 1000  # beyond this, k-means costs more than the solve

# Rows that are held out, or that stand in for all.
CALIBRATION_ROWS = 600  # when no search pays for more; a 90% quantile is then good to 1.2 points
SEARCH_ROWS = 2000, 20_000  # the fewest and most that judge alpha on the reduced route
SEARCH_WORK = 3e10  # the multiply-adds that those rows may cost for each alpha: about a second
GAMMA_ROWS = 1500  # the search for gamma solves dozens of times
GRAPH_LABELS = 500  # and so does the search for a graph
IMPORTANCE_ROWS = 400  # gives each share to a few per cent of itself

# Methods that pay only on one side of a size.
ITERATIVE_ROWS = 4000  # above this, conjugate gradients beat Cholesky
EIGEN_ROWS = 2200  # above this, Ctrl-C would wait for the eigendecomposition
GRAPH_SEARCH_ROWS = 5000  # above this, only the most usual graph is tried
