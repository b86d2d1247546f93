"""Learning management systems: collects submissions, and writes grade files to upload."""
