"""Kafka to Python to Kafka: the same job on three systems."""
