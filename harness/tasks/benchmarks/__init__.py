"""Published benchmarks, a module each, with a function `load(path, ...)` and a `SOURCE`."""
