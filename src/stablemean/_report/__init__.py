"""Results as people read them: a summary, charts, and an HTML page."""
