"""The result of a fit as plain data, and everything that is computed from it alone.

Start with `base`, `fitted` and `served`, which define the state and its two forms. `small_levels`
says what the served form hides. `shrinkage`, `evaluation` and `blur` lead from evidence to encoded
values. `inspection`, `summary`, `drift`, `plot` and `layout` answer the estimators' questions.
"""
