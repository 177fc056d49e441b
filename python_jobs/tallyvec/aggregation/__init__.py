"""Casts and aggregates event rows in memory: the Python counterpart of `macros/events` and `collected.sql`.

Property tests hold the two equal. It needs only NumPy, SciPy and Arrow.
"""

from tallyvec.aggregation.aggregator import AggregatedEvents, EventAggregator, aggregate_events
from tallyvec.aggregation.column_parser import FittedSchema

__all__ = ["AggregatedEvents", "EventAggregator", "FittedSchema", "aggregate_events"]
