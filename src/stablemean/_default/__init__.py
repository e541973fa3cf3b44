"""The default method: a spectral filter, and a test of each column, that the data calibrate."""
