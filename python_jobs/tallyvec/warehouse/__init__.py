"""How results are stored and published through a Spark session."""
