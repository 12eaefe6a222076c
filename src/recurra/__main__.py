"""`python -m recurra` is the `recurra` command."""

from recurra.cli import main

main()
