"""Runs a recipe: tasks, branches, phases, steps."""
