"""Reading and validating recipes. Imports no torch, so that mistakes are reported at once."""
