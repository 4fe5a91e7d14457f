"""The additive model: a table for each feature, then for some pairs, then target encodings."""
