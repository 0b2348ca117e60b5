"""Seat reservations. `vault` is a client of the lock service."""


def reserve(vault, seat):
    raise NotImplementedError
