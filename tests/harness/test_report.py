import pytest
from tests.helpers import TINY, photo, run_main

MARKUP = "<img src=x onerror=alert(1)> $^$ 森"


@pytest.fixture(scope="module")
def view(browser):
    def show(path):
        page, fetched = browser.new_page(offline=True), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert path.stat().st_size < 2_000_000
        return page

    return show


def headings(page):
    return set(page.locator("h2").all_inner_texts())


def test_the_report_with_labels(cli, view, seasons_run, held, tmp_path):
    cli("pack", seasons_run, "--out", tmp_path / "a.zip", "--precision=float32")
    run_main(tmp_path / "a.zip", held / "data", tmp_path / "s")
    tables = (tmp_path / "s/submission.csv", held / "test_labels.csv")
    cli("score", *tables, "--run", seasons_run, "--report", tmp_path / "r.html")
    page = view(tmp_path / "r.html")
    assert headings(page) >= {
        "Calibration",
        "Training",
        "Confusions",
        "By label",
        "By camera",
        "By time of day",
    }
    assert page.locator("figure img").count() >= 3
    assert "Training priors:" in page.inner_text(".cards") and "C01" in page.inner_text("body")


def test_markup_in_labels_and_names_stays_text(cli, view, tmp_path):
    for at in range(12):
        label, colour = (MARKUP, "red") if at % 2 else ("hare", "blue")
        photo(tmp_path / f"data/{label}/{at}.jpg", colour, f"2020:01:{at + 10} 05:00:00")
    (tmp_path / f"data/hare/{MARKUP}.jpg").write_bytes(b"")
    cli("train", tmp_path / "data", "--out", tmp_path / "run", *TINY)
    cli("predict", tmp_path / "run", tmp_path / "data", "--out", tmp_path / "out")
    trained = view(tmp_path / "run/report.html")
    assert MARKUP in trained.inner_text("body") and "leaderboard" not in trained.inner_text("body")
    assert trained.locator("h2").first.inner_text() == "Accuracy by species"
    page = view(tmp_path / "out/report.html")
    assert f"hare/{MARKUP}.jpg" in page.inner_text("table.damaged")
    assert headings(page) >= {
        "Species",
        "When each station worked",
        "Species accumulation",
        "Events by station",
        "Activity by hour",
        "Damaged files",
    }
