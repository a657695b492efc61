"""Encoding one row of Python values, without building a frame."""

from meanfold.engines.row.server import Server

__all__ = ["Server"]
