"""The model: count vectorizers and other encoders, the assembler and PCA. It needs only NumPy, SciPy and Arrow."""
