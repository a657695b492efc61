"""Keys that are fitted again in every fold, in the settings for which the reference has numbers.

Among the pairs, most of their cases have a setting that goes by all training rows.
"""

from combinations import expected, pairs
from combinations.cases import EncoderCase
from combinations.checks import assert_close, columns_of, every
from combinations.factors import SCHEMES


def plainest_case(key, scheme):
    names = list(EncoderCase.factors)
    pair = (names.index("key"), key), (names.index("scheme"), scheme)
    factors = [list(values) for values in EncoderCase.factors.values()]
    return EncoderCase(pairs.plainest_with(pair, factors))


# Under two schemes, some rows see too few others for a fit of their own.
CASES = [
    plainest_case(key, scheme)
    for key in ("Joint", "Tokens", "OptimalBins")
    for scheme in SCHEMES
    if scheme not in ("TimeSeriesSplit", "folds by user")
]


@every([case for case in CASES if not case.refusals("fit")])
def test_a_training_row_gets_what_a_fit_on_its_visible_rows_gives(case):
    encoder = case.make()
    result = columns_of(encoder.fit_transform(**case.training(case.rows)), encoder)
    values = expected.of_training_rows(case, encoder)
    assert values
    assert_close(result, values, case)
