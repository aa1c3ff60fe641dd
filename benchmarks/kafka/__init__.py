"""Kafka to Python to Kafka: the same at-least-once job on three systems."""
