"""What is learned from a collection: all that is needed to score a text."""
