"""From a scenario to graded episodes."""
