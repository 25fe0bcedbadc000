"""Compares a runner with Java's DirectRunner on generated scenarios."""
