"""The types and words that every other layer shares."""
