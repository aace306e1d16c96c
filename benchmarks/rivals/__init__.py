"""Other ways to run the same recipes. They share clt's file readers and network layers, and nothing else."""
