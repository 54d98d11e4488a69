"""Where a search runs. A backend finds and scores candidates, and decides no ranking."""
