"""100,000 parts through 200 faults, drawn at random and in overlapping pairs, with the truth known of every part."""
