"""Scheduling by hand: the nest of a call, and the function that runs what a user makes of it."""
