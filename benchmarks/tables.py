"""Markdown tables, as benchmarks/README.md has them."""


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells: str, runs: int | None = None) -> None:
    """`runs` is for a simulation whose table has no column for them."""
    print(f"\n<!-- {runs:,} runs each -->\n" if runs else "")
    print_row(*cells)
    print("|---" * len(cells) + "|")
