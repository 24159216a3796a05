"""The DVC stages. Each loads files, calls the library and saves files."""
