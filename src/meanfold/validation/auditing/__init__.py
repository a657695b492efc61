"""The audit of an encoder: its leak tests, and the report of what they found.

`leak_tests` holds `audit` and the `Audit` that it returns. An audit runs these steps:

1. `keys` finds which outputs of the encoder belong to which key, and counts each key's levels.
2. `shuffles` tests whether the outputs still follow the labels once those are shuffled.
3. `probe` tests whether a small tree does better on the training rows than on fresh ones.
4. `report` turns the results into verdicts, a table and text. `page` draws them as HTML, from
   the numbers that `plot_data` keeps.

Arrays of outputs and of labels are by column and row, unless a docstring says otherwise.
"""
