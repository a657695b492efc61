"""Finding keys worth having: by a search of their gain, or from a fitted tree model.

`AutoTargetEncoder`, in `auto`, runs the search of `selection`, which draws on the rest in turn:

1. `columns` says what each column is taken for, such as a measurement, a text or a date.
2. `sample` picks the rows to search and encodes any key on them. `holdout` says which rows are
   kept from each other while it does.
3. `candidates` says which keys may be tried.
4. `gain` measures what an encoding adds to those before it, and `discovery` uses that to find the
   bins and crosses that gain more than chance would. In a dated table, `days` and `lasting` ask
   whether that holds on new days.
5. `offers` adds to the plan what earns its columns. `bundles` tries the weak remainder together,
   on a small boosted model.
6. `trials` records what became of each candidate, for ``report_``.

`suggest_keys`, in `suggest`, searches nothing: it counts the splits that `tree_splits` reads from a
model.
"""

from meanfold.search.auto import AutoTargetEncoder
from meanfold.search.suggest import suggest_keys

__all__ = ["AutoTargetEncoder", "suggest_keys"]
