def ships_free(total):
    """`total` is in euros."""
    raise NotImplementedError
