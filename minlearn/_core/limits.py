"""Every size at which a fit changes its method, and the reason for it."""

# The sample on which choices are made.
SAMPLE_ROWS = 50_000  # more would move no choice
SAMPLE_ENTRIES = 2**21  # 16 MB, so that wide rows come in smaller numbers
FEWEST_SAMPLED = 2000  # however wide the rows are, validation needs this many

# Automatic numbers of references. Time grows with their square.
MOST_REFERENCES = 4000  # an exact search for alpha then takes a few seconds
MOST_GRAPH_REFERENCES = 2000  # half as many, since each graph tried costs a fit
MOST_CLUSTERS = 1000  # beyond this, k-means costs more than the solve

# Learning the distance.
FEWEST_TO_LEARN = 20  # distinct rows; with fewer, the weights would be the prior's anyway
FEWEST_IF_ASKED = 6  # and with fewer than these, not even ``scaling="learned"`` can learn
FEWEST_FOR_FULL_METRIC = 200  # it is learned on one half of them, and judged on the other
WARPED_COLUMNS = 100  # past so many, asinh warps replace numbers, as copies could double the cost
WEIGHTED_COLUMNS = 300  # the most that all get weights of their own, or a full metric
ROWS_PER_COLUMN = 30  # with fewer, unequal weights must show that they beat equal ones
BLOCK_ROWS = 600  # a step on one block then takes about 20 ms
LEARNING_ROWS = 1200  # in one step; each step draws new ones
LEARNING_ENTRIES = 2**20  # in all the steps, so that very wide rows come in smaller numbers

# Effects.
FEW_CLASSES = 5  # more, told apart by numbers alone, are mostly shapes, on which effects do harm
CLASSES_WITH_EFFECTS = 20  # each class costs a fit

# The default MLM on many rows.
EXACT_ROWS = 2400  # above this, a global fit with local ones is quicker
GLOBAL_REFERENCES = 350  # the leaves supply the detail that more would
LEAF_ROWS = 320  # a leaf's cost for each row grows with the square of this
TREES = 4  # their blend hides the seams between leaves
LOCAL_ROWS = 1_000_000  # the leaves hold these rows in memory, and in the saved model
LOCAL_ENTRIES = 2**24  # and fewer if they are wide: 128 MB

# Rows that are held out, or that stand in for all.
CALIBRATION_ROWS = 600  # when no search pays for more; a 90% quantile is then good to 1.2 points
SEARCH_ROWS = 2000, 20_000  # the fewest and most that judge alpha on the reduced route
SEARCH_WORK = 3e10  # the multiply-adds that those rows may cost for each alpha: about a second
INTERVAL_ROWS = 4000  # errors that a model keeps; a 99% interval then rests on 20 in each tail
VARIANCE_ROWS = 600  # each interval costs the square of this
GAMMA_ROWS = 1500  # the search for gamma solves dozens of times
GRAPH_LABELS = 500  # and so does the search for a graph
IMPORTANCE_ROWS = 400  # gives each share to a few per cent of itself

# Methods that pay only on one side of a size.
LIKELIHOOD_ROWS = 100  # up to so many, a few rows at the edges would decide leave-one-out
GRID_ROWS = 300  # up to so many cases, searches start from a coarse grid, not from one guess
ITERATIVE_ROWS = 4000  # above this, conjugate gradients solve for one alpha sooner than Cholesky
GRAPH_SEARCH_ROWS = 5000  # above this, only the most usual graph is tried
