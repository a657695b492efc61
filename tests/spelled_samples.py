"""Numbers and dates as people write them, with what they mean."""

from datetime import datetime, timedelta
from math import nan

import numpy as np
import pyarrow as pa

import meanfold as mf

# The cells of a fit, and further ones that only new rows have.
AMOUNTS = {
    "dollars": (
        {"$5,125.73": 5125.73, "($40)": -40, "$(1,000.5) ": -1000.5, " $-  ": 0, "-$.5": -0.5},
        {"12": 12, "\u2212$3": -3, "€5": nan, "$1,23": nan, "($4": nan, "?": nan, None: nan},
    ),
    "percent": ({"8.9%": 8.9, "-12 %": -12, "n/a": nan}, {"8.9": 8.9, "1e-2": 0.01, "": nan}),
    "units": (
        {"45,000 kms": 45000, "1 km": 1, "4,25,000 KM": 425000},
        {"3 miles": nan, "A12": nan, "0,125": nan, "1'000km.": 1000},
    ),
    "commas": ({"1.234,5": 1234.5, "2\xa0000,25 €": 2000.25}, {"1.000": 1000, "1.5": nan}),
    "ledger": (
        {"12,50-": -12.5, "1.200- €": -1200, "499,- €": 499, "0,00-": 0, "7,25": 7.25},
        {"5- ": -5, "-5-": nan, "(5-)": nan, "5 -": nan, "5-€": nan, "5-6": nan, "5--": nan},
    ),
    "rupees": ({"Rs.500": 500, "Rs 1,200": 1200}, {"rs. .5": 0.5}),
}

DATES = {
    "%m/%d/%Y": {
        "12/7/2009": datetime(2009, 12, 7),
        " 02/29/2024 6:00": datetime(2024, 2, 29, 6),
        "1/1/1969 12:30:09 AM": datetime(1969, 1, 1, 0, 30, 9),
        "1/1/2001, 1:00 pm": datetime(2001, 1, 1, 13),
    },
    "%d-%b-%y": {"16-Mar-39": datetime(1939, 3, 16), "1-DEC-05": datetime(2005, 12, 1)},
    "%H.%M %B %d, %Y": {"18.00 June 3, 2021": datetime(2021, 6, 3, 18)},
    "%Y%m%d": {"20240131": datetime(2024, 1, 31)},
    "%Y年%m月%d日": {"2024年1月31日": datetime(2024, 1, 31)},
    "%YQ%q": {"2024Q3": datetime(2024, 7, 1)},
}


def days(moments):
    return [(moment - datetime(1970, 1, 1)) / timedelta(1) if moment else nan for moment in moments]


def table(cells):
    return pa.table({"id": np.arange(len(cells)), "x": cells})


def fitted(keys, cells):
    return mf.TargetEncoder(keys, smooth=1).fit(table(cells), np.arange(len(cells)) % 7 + 0.5)
