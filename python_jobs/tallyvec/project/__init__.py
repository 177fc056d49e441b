"""A dbt project: its target, its manifest, and runs of it."""
