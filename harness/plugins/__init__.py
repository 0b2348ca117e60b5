"""Users' own code: finding it by name, importing it, and telling when it has changed."""
