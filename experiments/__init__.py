"""One script a table or figure: `python -m experiments.NAME --out DIR [--data DIR] [--quick]`."""
