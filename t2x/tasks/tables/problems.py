"""Problems for tables of numeric and categorical columns: the user's own, and a synthetic one."""

from collections.abc import Iterator

import numpy as np

import t2x
from t2x import registry


@registry.register_problem
class ClassifyTable(t2x.data.ComposedProblem):
    """A class for each row of your own CSV, Parquet, TFRecord, JSON or xlsx files."""

    source = t2x.data.RowSource()
    encoder = t2x.data.TableClassEncoder()
    batcher = t2x.data.ExampleBatcher()
    metrics = (t2x.data.TableClassMetrics(),)


@registry.register_problem
class RegressTable(t2x.data.ComposedProblem):
    """A number for each row of your own CSV, Parquet, TFRecord, JSON or xlsx files."""

    source = t2x.data.RowSource()
    encoder = t2x.data.TableRegressionEncoder()
    batcher = t2x.data.ExampleBatcher()
    metrics = (t2x.data.RegressionMetrics(),)


class _Customers(t2x.data.RowSource):
    """Draws customers, who leave if they are new and pay much for their plan."""

    takes_files = False

    def samples(self, split: str) -> Iterator[t2x.data.Sample]:
        rng, prices = np.random.default_rng(list(split.encode())), {"basic": 20, "plus": 50}
        for row in range(4000 if split == "train" else 500):
            plan, months = str(rng.choice(list(prices))), int(rng.integers(1, 60))
            bill = round(rng.normal(prices[plan], 8), 2)
            leaves = (bill - prices[plan]) / 4 + (24 - months) / 10 + rng.logistic() > 0
            label = "leaves" if leaves else "stays"
            cells = {"plan": plan, "months": months, "bill": bill, "label": label}
            yield {"cells": cells, "label_column": "label", "label": label, "where": f"Row {row}"}


@registry.register_problem
class ClassifyCustomers(ClassifyTable):
    """Whether a synthetic customer leaves. Generated locally."""

    source = _Customers()
