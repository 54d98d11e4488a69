"""Titles and metadata, in the forms that filters, sorts and boosts compare."""
