"""What both pipelines produce: prediction = inverse link(Σ weight × term).

A `Model` holds a list of weighted `Term`s, whose sums are its *scores*, and a `Link` that turns
scores into a prediction. Its weights, probabilities and intervals are all fitted last, to
out-of-fold scores: those that each row gets from terms fitted without it. Nothing here knows which
terms there are.
"""
