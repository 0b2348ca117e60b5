"""A module here is the built-in agent of its name. Its class's docstring describes it."""
