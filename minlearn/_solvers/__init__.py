"""Penalised least squares, with the predictions for held-out rows in closed form.

A solver has ``solve(alpha, holdout)``. `routes` picks one for a `Problem`, and `tuning` its alpha.
"""
