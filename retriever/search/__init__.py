"""The one search pipeline: candidates, signals, the last stage, explanations and snippets."""
