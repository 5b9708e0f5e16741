"""Checks of symd against real binaries that are too slow for the test suite."""
