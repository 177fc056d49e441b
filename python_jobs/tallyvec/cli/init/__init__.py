"""`tallyvec init`, which turns its options into the configuration and the model files of a feature set."""
