"""Stable names for content: cache keys, data hashes and seeded orders."""

from hashlib import blake2b

from pydantic_core import to_json


def digest(*parts: object) -> str:
    """32 hex digits that depend on the JSON form of `parts` alone."""
    return blake2b(to_json(parts), digest_size=16).hexdigest()
