"""Suites made from a seed: they need no download, and rules alone can grade them."""

from harness.tasks.generated.cogmem import cogmem_suite
from harness.tasks.generated.core import core_suite
from harness.tasks.generated.evolving import evolving_suite

__all__ = ["cogmem_suite", "core_suite", "evolving_suite"]
