"""Finding a quoted value in the text that it must come from."""
