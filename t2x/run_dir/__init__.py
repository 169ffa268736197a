"""Everything that reads or writes a run directory."""
