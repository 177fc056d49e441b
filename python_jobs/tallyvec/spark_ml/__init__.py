"""The estimators for notebooks, and a model as Spark ML's own stages."""
