"""Tables of numbers and categories, from a file, a DataFrame or a single row."""
