"""Commands that are built on the engine and the reports."""
