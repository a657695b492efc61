"""Encoding one row of Python values, without building a frame."""

from meanfold.serving.server import Server

__all__ = ["Server"]
