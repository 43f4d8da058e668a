"""Plan, cache and run the steps of each variant, and store the results."""
