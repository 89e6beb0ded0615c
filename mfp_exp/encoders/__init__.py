"""One encoder per column type. `registry` chooses among them."""
