"""Operators that only copy or select elements, in modules named after how they move them."""
