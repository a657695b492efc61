"""Tables in memory, whether of pandas, polars, PyArrow or NumPy.

`read_frame` wraps a user's table in a `Frame`. Its columns are read as canonical Arrow values, each
when it is first needed, and `Frame.with_columns` gives the result in the user's library again.
Each library has a subclass, in a module `of_*`. `making` has the tables that are made anew.
"""

from meanfold.data.frames.frame import Frame
from meanfold.data.frames.making import as_container, make_frame
from meanfold.data.frames.reading import is_lazy, read_frame

__all__ = ["Frame", "as_container", "is_lazy", "make_frame", "read_frame"]
