"""`python -m fairlab`."""

from fairlab.cli.main import main

main()
