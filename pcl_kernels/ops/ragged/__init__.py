"""Moving, sorting and reducing rows."""
