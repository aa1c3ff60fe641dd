"""Runs a program that reads and writes lines as a spout or a bolt."""
