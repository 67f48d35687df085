"""`edged demo`: a whole line on one PC, with nothing to set up."""
