"""The Foreach operators, which do the same to each tensor of a list."""
