"""Apache Storm's model with no JVM."""
