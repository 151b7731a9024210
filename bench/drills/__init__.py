"""How a group comes through the failures of its application, on real pods, beside an earlier release."""
