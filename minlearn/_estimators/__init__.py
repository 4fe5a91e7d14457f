"""The public classes and functions: parameters, docstrings and scikit-learn's protocol."""
