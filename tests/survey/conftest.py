import shutil

import pytest
from tests.helpers import photo, read
from tests.stored_work import extract_fixture


class Field:
    """Some cards, and their survey."""

    def __init__(self, cli, run, folder):
        self._cli, self.run, self.cards, self.out = cli, run, folder / "cards", folder / "survey"
        self.table = self.out / "images.csv"

    def predict(self, *options, fails=False):
        command = ("predict", self.run, self.cards, "--out", self.out, *options)
        return self._cli(*command, fails=fails).stderr

    def images(self):
        return read(self.table).set_index("file_name")

    def edit(self, changes, **form):
        """Change cells by file and column, and save the table as a spreadsheet would."""
        table = self.images().astype(object)
        for name, cells in changes.items():
            table.loc[name, list(cells)] = list(cells.values())
        table["checked"] = table["checked"].astype(str).str.upper()
        table.to_csv(self.table, lineterminator="\r\n", **form)

    def rows(self, name, *columns):
        table = read(self.out / name).astype(object)
        return table[list(columns or table)].where(table.notna(), None).to_numpy().tolist()

    def bursts(self, label=None):
        """The file names of each burst of three usable photos."""
        images = self.images().dropna(subset="label")
        images = images[images["label"].eq(label)] if label else images
        found = images.groupby("seq_id", sort=False).groups.values()
        return [list(names) for names in found if len(names) == 3]


@pytest.fixture
def field(cli, head_run, synthetic, tmp_path):
    for camera, source in (("north", "C01"), ("south", "C02"), ("west", "C03")):
        shutil.copytree(synthetic / f"S3/{source}/{source}_R1", tmp_path / "cards" / camera)
    made = Field(cli, head_run, tmp_path)
    made.predict()
    return made


@pytest.fixture
def seen(cli, head_run, tmp_path):
    """Make a survey of photos that a person has labelled, from rows of file, time and cells."""

    def make(*rows):
        made = Field(cli, head_run, tmp_path)
        for seed, (name, taken, *_) in enumerate(rows):
            photo(
                made.cards / name, taken=taken and f"2024:{taken}:00".replace("-", ":"), seed=seed
            )
        made.predict()
        columns = ("label", "count")
        made.edit(
            {
                name: dict(zip(columns, cells, strict=False), checked=True)
                for name, _, *cells in rows
            }
        )
        made.predict()
        return made

    return make


@pytest.fixture(scope="session")
def stored_run(tmp_path_factory):
    return extract_fixture(2, tmp_path_factory.mktemp("stored")) / "default"


@pytest.fixture
def survey(cli, stored_run, tmp_path):
    """A `Field` whose model needs no training. The test writes the cards."""
    return Field(cli, stored_run, tmp_path)
