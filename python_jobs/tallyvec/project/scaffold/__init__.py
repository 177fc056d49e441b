"""`tallyvec init`: writes the dbt files of a feature set."""
