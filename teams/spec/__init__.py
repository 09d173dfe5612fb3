"""Teams, roles and orders as immutable descriptions, and team files."""
