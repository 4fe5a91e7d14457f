"""The public estimators and functions: parameters, docstrings, and a short fit and predict."""
