"""`python -m hqdeblur` is the `hqdeblur` command."""

from hqdeblur.cli import run

if __name__ == "__main__":
    run()
