"""Deletes audit logs that are past retention."""

RETENTION_DAYS = None


def is_expired(age_days):
    return age_days > RETENTION_DAYS
