"""Text in; terms, passages and counts out."""
