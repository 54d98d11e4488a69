"""The ranking, inside other tools."""
