"""Metrics, tables and progress."""
