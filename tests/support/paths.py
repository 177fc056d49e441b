"""Locations in the checkout and in its environment."""

import sys
from pathlib import Path

REPO = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
