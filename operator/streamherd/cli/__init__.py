"""The streamherd command, also installed as kubectl-scg."""
