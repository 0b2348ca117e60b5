"""From a run folder's records to what they mean, in every format."""
