"""Teach a model, and keep only what helps on examples that it has not seen."""
