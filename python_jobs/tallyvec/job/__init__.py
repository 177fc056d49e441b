"""The job: from the dbt tables of a feature set to its vectors and model. It needs only a Spark session."""
