"""`tallyvec report`: one HTML page that works offline and identifies no entity.

`data` queries the set's tables, `name_filter` removes rare names from those queries, `disclosure` decides which counts
may be exact, the `*_sections` modules turn the frames into what the template shows, and `page` renders it.
"""

MIN_ENTITIES = 11
"""The default of `--min-entities`: the size of the smallest group that the page names or counts."""
