"""The subcommands. Each module's docstring is its help; it has `add_flags` and `main`."""
