"""What each asset computes, and which results are out of date."""
