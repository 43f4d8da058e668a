"""The HTML page of `crosswarp report`."""
