"""Published benchmarks, a module each. Its `load(path, ...)` downloads when `path` is None."""
