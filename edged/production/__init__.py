"""Production totals for people: spans of time, and what each station made in them."""
