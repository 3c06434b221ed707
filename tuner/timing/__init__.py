"""Device time from a cold L2, and the copy floor that it is held against."""
