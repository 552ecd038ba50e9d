"""`python -m facejax`, which is the `facejax` command."""

from facejax.cli.main import run

if __name__ == "__main__":
    run()
