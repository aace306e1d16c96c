"""The papers' diagnostics, computed from a stored run."""
