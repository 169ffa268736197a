"""What training learns about a table's columns, and how later rows are read by it."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from t2x.data.files.numbers import DECIMALS, is_plain_unit
from t2x.data.types import Sample
from t2x.errors import UsageError
from t2x.system import storage
from t2x.tasks.tables.cells import DATE, Cell, as_category, as_numbers, loose_category
from t2x.tasks.tables.column import Column
from t2x.tasks.tables.kinds import stray_text

_FILE = "columns.json"
# It takes three values of the first chance to refuse a column, and one of the second.
_UNUSUAL, _UNHEARD_OF = 0.05, 1e-4


@dataclasses.dataclass(frozen=True)
class TableSchema:
    """The columns of a table. A run of data format 1 lacks the fields that have defaults.

    Attributes:
        names: The names of all columns, in the order of the training file.
        label: The label column. Its statistics are set only if it is numeric.
        columns: The features.
        decimals: The decimal separator of each numeric column.
        integers: The columns that TFRecord training files hold in an `int64_list`.
        overview: Lines that describe the columns.
        delimiter: That of the first training file, if it is a text file.
        codes: The columns in which NA is a category.
        units: The unit of each numeric column, such as `%` or `kg`, or else "".
        offsets: What is subtracted from a column whose numbers float32 could not tell apart.
        ranges: The least and the greatest value of each numeric column.
        rates: For each feature, the shares of training rows whose value is missing, and occurs once.
        reasons: Why some columns have their kind.
    """

    names: list[str]
    label: Column
    columns: list[Column]
    decimals: dict[str, str]
    integers: list[str]
    overview: dict[str, str]
    delimiter: str | None = None
    codes: list[str] = dataclasses.field(default_factory=list)
    units: dict[str, str] = dataclasses.field(default_factory=dict)
    offsets: dict[str, float] = dataclasses.field(default_factory=dict)
    ranges: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    rates: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Writes the schema into a folder of assets."""
        storage.write_json(folder / _FILE, dataclasses.asdict(self))

    @staticmethod
    def load(folder: Path | None) -> "TableSchema | None":
        """Reads the schema in a folder of assets, if it has one."""
        if not (saved := folder and storage.read_json(folder / _FILE)):
            return None
        saved.pop("warnings", None)
        columns = [Column(**column) for column in saved["columns"]]
        return TableSchema(**{**saved, "label": Column(**saved["label"]), "columns": columns})

    def number(self, column: Column, sample: Sample, given_decimal: str = "") -> float:
        """Returns a sample's number in a column, in the training data's unit, or NaN if it has none."""
        name, where = column.name, sample["where"]
        if (cell := sample["cells"].get(name)) is None:
            return math.nan
        point, comma, unit = as_numbers(cell)
        number = comma if self.decimals[name] == "," else point
        if point != comma and "decimals" in sample:  # It is from another file than training's.
            number = (
                point
                if comma is None
                else comma
                if point is None
                else self._either(column, sample, {".": point, ",": comma}, given_decimal)
            )
        if number is None:
            raise stray_text(name, cell, where)
        if not unit or unit.casefold() == (own := self.units.get(name, "")).casefold():
            return number
        if own or not is_plain_unit(unit):
            raise UsageError(
                f"{where}: the column {name!r} has {as_category(cell)!r}, but in the training data its"
                f" numbers have {f'the unit {own}' if own else 'no unit'}. Convert it."
            )
        is_fraction = math.hypot(column.mean, column.deviation) < 1.5 and (
            name in self.units or isinstance(cell, dict)
        )
        return number / 100 if unit == "%" and is_fraction else number

    def category(self, column: Column, sample: Sample) -> str:
        """Returns a sample's category in a column, as the training data spells it, or else ""."""
        if isinstance(cell := sample["cells"].get(column.name), list):
            raise UsageError(
                f"{sample['where']}: the column {column.name!r} holds a list. Give one value."
            )
        text, spellings = as_category(cell), self._spellings[column.name]
        if not (text and spellings):
            return text
        return spellings.get(text) or spellings.get(loose_category(text), text)

    def check_fit(
        self, samples: Iterable[Sample], columns: Iterable[Column], source: str, given_decimal: str
    ) -> None:
        """Raises `UsageError` if no value of some column is like those of the training data."""
        suspects, count, first = {column.name: column for column in columns}, 0, dict[str, Cell]()
        surprise = collections.defaultdict[str, float](float)
        for sample in samples:
            count, first = count + 1, first or sample["cells"]
            for name, column in list(suspects.items()):
                if (chance := self._chance(column, sample, given_decimal)) == 1:
                    del suspects[name]
                surprise[name] -= math.log10(chance)
            if not suspects:
                return
        # A few rows may be unusual by chance, and so may a column that was often so in training.
        for name in (name for name in suspects if surprise[name] > 3):
            column, value = suspects[name], as_category(first.get(name))
            usual = ", ".join(map(repr, column.vocabulary[:5]))
            if column.is_numeric:
                usual = "{:g} to {:g}".format(*self._range(column))
            raise UsageError(
                f"{source}: in {'its one row' if count == 1 else f'all {count:,} rows'}, the column"
                f" {name!r} is missing or unlike the training data's. It starts with {value[:60]!r}, and"
                f" training had {usual or 'values'}. Check its name, spelling and unit. If it is right,"
                f" give --problem_options=\"unchecked='{name}'\"."
            )

    def _chance(self, column: Column, sample: Sample, given_decimal: str) -> float:
        """Returns 1 for a usual value, and otherwise about how often training had such a one."""
        missing, rare = self.rates.get(column.name, (0.05, 0.05))
        if (cell := sample["cells"].get(column.name)) is None:
            return max(missing, _UNUSUAL)
        if not column.is_numeric:
            is_known = (
                not column.vocabulary
                or DATE.match(as_category(cell))  # Later dates are always new.
                or self.category(column, sample) in self._spellings[column.name]
            )
            return 1 if is_known else max(rare, _UNUSUAL)
        number = self.number(column, sample, given_decimal)
        # pandas reads a spreadsheet's 90% as 0.9.
        is_fraction = (
            self.units.get(column.name) == "%"
            and not as_numbers(cell)[2]
            and 0 < abs(number) <= 1 < column.mean / 5
        )
        if is_fraction or abs(number) > 300 * max(map(abs, self._range(column))) > 0:
            return _UNHEARD_OF
        return 1 if self._fits(column, number) else _UNUSUAL

    def _fits(self, column: Column, number: float) -> bool:
        """A trend may leave the range of training, but another unit changes the order of size."""
        least, greatest = self._range(column)
        if least > 0 and not least / 3 <= number <= 3 * greatest:
            return False
        margin = (greatest - least) * (100 if least > 0 else 3) or math.inf
        return least - margin <= number <= greatest + margin

    def _range(self, column: Column) -> list[float]:
        return self.ranges.get(column.name) or [
            column.mean + n * column.deviation for n in (-10, 10)
        ]

    def _either(
        self, column: Column, sample: Sample, readings: Mapping[str, float], given: str
    ) -> float:
        """Chooses between the two numbers that a text such as `1,234` may be."""
        name, delimiter = column.name, sample.get("delimiter")
        if shown := sample["decimals"].get(name):
            return readings[shown]
        mark = given or self.decimals[name]
        # Semicolons go with a decimal comma, so a file with the other delimiter has another origin.
        if (
            not delimiter
            or self.delimiter in (None, delimiter)
            or (delimiter == ";") == (mark == ",")
        ):
            return readings[mark]
        fitting = [each for each in DECIMALS if self._fits(column, readings[each])]
        if len(fitting) != 1 and not given:
            raise UsageError(
                f"{sample['where']}: {sample['cells'][name]!r} in the column {name!r} may have a separator"
                " of decimals or of thousands. Give the decimal separator as"
                " --problem_options=\"decimal=','\" or \"decimal='.'\"."
            )
        return readings[fitting[0] if len(fitting) == 1 else mark]

    @functools.cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        """For each column, its categories under their own text and under any loose form that is unique."""

        def of(vocabulary: Iterable[str]) -> dict[str, str]:
            forms = {value: loose_category(value) for value in vocabulary}
            counts = collections.Counter(forms.values())
            return {form: value for value, form in forms.items() if counts[form] == 1} | {
                v: v for v in forms
            }

        return {column.name: of(column.vocabulary) for column in self.columns}
