"""What every layer uses: errors, problems, JSON text, and running the user's functions."""
