"""`launch timeline`: a run's history as a page, or as a trace for Perfetto."""
