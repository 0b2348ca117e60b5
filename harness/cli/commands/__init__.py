"""One module for each subcommand. They import the engine inside `command`, to start fast."""
