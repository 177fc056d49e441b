"""A feature set's configuration, as the dbt macros validate and complete it."""
