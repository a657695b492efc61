"""The library and the command, with only the required dependencies. check.sh runs this."""

import importlib.util
import subprocess

import numpy as np
import pyarrow as pa
from pyarrow import csv

import meanfold as mf


def main():
    assert not [name for name in ("pandas", "polars", "onnx") if importlib.util.find_spec(name)]
    rng = np.random.default_rng(0)
    city = rng.integers(2, size=1000)
    train = pa.table(
        {"city": np.array(["Klin", "Tver"])[city], "churn": rng.random(1000) < city / 2}
    )
    encoder = mf.TargetEncoder()
    assert np.corrcoef(encoder.fit_transform(train, "churn")["city"], city)[0, 1] > 0.99
    assert encoder.table("city")["count"].to_pylist() == np.bincount(city).tolist()

    csv.write_csv(train, "train.csv")
    for command in (
        "encode train.csv --target churn --out out",
        "apply out/encoder.meanfold train.csv --out scored.csv",
        "audit train.csv --target churn",
    ):
        subprocess.run(["meanfold", *command.split()], check=True, stdout=subprocess.DEVNULL)
    assert np.allclose(csv.read_csv("scored.csv")["city"], encoder.transform(train)["city"])

    report = mf.audit(encoder, train, "churn")
    for extra, call in (("onnx", encoder.to_onnx), ("report", report.to_html)):
        assert f'pip install ".[{extra}]"' in import_error(call)


def import_error(call):
    try:
        call()
    except ImportError as error:
        return str(error)
    return ""


if __name__ == "__main__":
    main()
