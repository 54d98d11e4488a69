"""What is asked: queries, filters, and the plan that a model makes of them."""
