"""The backtest and serving of examples/card_payments.py, on a Parquet file with its columns."""

import argparse
import runpy
from pathlib import Path

import pandas as pd

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "card_payments.py")
    example["report"](pd.read_parquet(parser.parse_args().file))
