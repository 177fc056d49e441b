"""Converts data files to Parquet. The result depends only on the files and on the source's `FileSpec`.

`source.open_source` is the entry point. It converts each file to a `Part`, then merges the parts' columns.
"""
