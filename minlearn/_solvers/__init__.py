"""Penalised least squares, with the predictions for held-out rows in closed form.

A solver has ``solve(alpha, holdout)``, and a `unit`: the size of ``alpha`` that rivals the kernel.
`routes` picks one for a `Problem`, and `tuning` its alpha.
"""
