"""Adapters on other people's packages, each imported only when its agent is built."""
