"""`tallyvec evaluate`: how well a plain model predicts a set's label from its vectors. It writes nothing."""
