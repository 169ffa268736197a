"""Tables of numeric and categorical columns, with a class or a number as the label."""
