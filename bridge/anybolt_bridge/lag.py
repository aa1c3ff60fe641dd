"""How a spout says what it has left to read: as a metric, which every dialect has."""

LAG_METRIC = "anybolt.lag"
