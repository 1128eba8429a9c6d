"""Make a language model's output safe for programs to consume."""
