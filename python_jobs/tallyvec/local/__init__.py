"""Applies a model to rows in this process, without Spark."""
