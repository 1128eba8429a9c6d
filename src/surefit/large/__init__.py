"""Large answers: going on where a list was cut, asking again for the parts that fail, and streaming items."""
