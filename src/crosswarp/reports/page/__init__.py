"""The HTML page of `crosswarp report`. The modules work out its numbers, and the templates lay them out."""
