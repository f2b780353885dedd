"""Runs the command line as `python -m lexpack`."""

from lexpack.cli.app import program

program()
