"""Each way in which a line talks to the world. A new one is an `Adapter`, and a row in `table.py`."""
