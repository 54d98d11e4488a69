"""An index and a query in; hits out."""
