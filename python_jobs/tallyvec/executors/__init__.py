"""Runs the model's code over DataFrames, on executors that do not have tallyvec."""
