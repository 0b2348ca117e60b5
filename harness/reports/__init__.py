"""From a run folder's records to what they mean, in every format.

`reading` makes columns of the records. `tally`, `pairing` and `notices` work out the `figures`,
which `summary` gathers. `sections` lay them out as a `document`, and `markdown`, `page` and `latex`
draw that.
"""
