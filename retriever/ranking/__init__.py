"""The one ranking: candidates, signals, their weighted sum, and the rules after it."""
