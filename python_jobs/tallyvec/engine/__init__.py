"""The embedded engine: one JVM that serves Thrift and Spark Connect on loopback, and a watchdog process beside it.

Commands use `lifecycle.Engine`. Processes share what they know of an engine through the files that `state` describes.
"""
