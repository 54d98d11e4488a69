"""Metric learning on any sparse or dense matrix. It knows nothing of text."""
