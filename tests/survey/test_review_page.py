"""The review page, served by the real command and used in a real browser."""

import http.client
import json
import re
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect
from tests.helpers import clip, read, start

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def serve(field):
    started = []

    def run():
        started.append(process := start("review", field.out, "--no-browser", "--by=tester"))
        for line in process.stdout:
            if found := re.search(r"http://\S+", line):
                return process, found[0]
        pytest.fail("it printed no address")

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def open_page(browser):
    context, faults = browser.new_context(viewport={"width": 1280, "height": 620}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: faults.append(dialog.message))

    def run(address):
        page = context.new_page()
        page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        page.goto(address)
        expect(page.locator("#single")).to_have_attribute("data-burst", re.compile(r"\d"))
        return page

    yield run
    context.close()
    assert not faults


def shown(page):
    """The name of the photo on the screen."""
    expect(page.locator("#single")).to_have_attribute("data-burst", re.compile(r"\d"))
    return page.inner_text("#facts").split(" · ")[-1]


def press(page, keys, moves_on=True):
    """Press keys, and return the name of the photo that they were about."""
    name = shown(page)
    for key in keys:
        page.keyboard.press(key)
    if moves_on:
        expect(page.locator("#facts")).not_to_contain_text(name)
    return name


def type_species(page, text, opening="t"):
    if opening:
        page.keyboard.press(opening)
    expect(page.locator("#typed")).to_be_focused()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def write(page, field):
    page.keyboard.press("w")
    expect(page.locator("#status")).to_contain_text("The tables and the report", timeout=30_000)
    return field.images()


def test_every_kind_of_decision_by_keyboard_alone(field, serve, open_page):
    photos = {path: path.read_bytes() for path in field.cards.rglob("*.JPG")}
    first = field.images().query("review_order == 1")
    page = open_page(serve()[1])
    assert shown(page) in first.index
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
    second_guess = page.locator("#guesses span").nth(1).inner_text()
    counted, empty, unsure, skipped = (press(page, keys) for keys in ("++2", "0", "u", "s"))
    typed = press(page, "n", moves_on=False)
    expect(page.locator("#note")).to_be_focused()
    page.keyboard.type(f"{MARKUP}\n")
    type_species(page, MARKUP)
    expect(page.locator("#facts")).not_to_contain_text(typed)
    pair = press(page, "a", moves_on=False)
    for text in ("zeb", "stoat"):
        type_species(page, text)
        expect(page.locator("#status")).to_contain_text(text)
    press(page, ["Enter"])
    alone = press(page, "p0")
    expect(page.locator("#species")).to_contain_text(MARKUP)
    images = write(page, field)
    labels = images["label"][[counted, empty, unsure, typed, pair, alone]].tolist()
    assert labels == [second_guess, "empty", "unknown", MARKUP, "zebra", "empty"]
    assert images["count"][counted] == (0 if second_guess == "empty" else 3)
    assert images["note"][typed] == MARKUP and images["other_labels"][pair] == "stoat"
    assert not images["checked"][skipped] and images["checked_by"][typed] == "tester"
    assert images["checked"][images["seq_id"].eq(images["seq_id"][alone])].sum() == 1
    assert photos == {path: path.read_bytes() for path in field.cards.rglob("*.JPG")}


def test_flicking_zooming_and_brightening(field, serve, open_page):
    page = open_page(serve()[1])
    before = press(page, ["ArrowRight"])
    assert field.images()["seq_id"][[before, shown(page)]].nunique() == 1
    width = page.locator("#picture").bounding_box()["width"]
    press(page, "zb", moves_on=False)
    expect(page.locator("#photo")).to_have_css("filter", "brightness(1.8)")
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(2.5 * width, abs=2)


def test_decisions_survive_a_kill_and_can_be_undone_afterwards(field, serve, open_page):
    process, address = serve()
    page = open_page(address)
    names = [press(page, "u") for _ in range(3)]
    process.kill()
    process.wait()
    press(page, "0", moves_on=False)
    expect(page.locator("#status")).to_contain_text("has stopped")
    expect(page.locator("#trouble")).to_contain_text("has stopped")
    process, address = serve()
    page = open_page(address)
    expect(page.locator("#counts")).to_contain_text("3 of 24")
    for name in names[:0:-1]:
        page.keyboard.press("Backspace")
        expect(page.locator("#facts")).to_contain_text(name)
    process.terminate()
    assert "The tables are in" in process.communicate(timeout=60)[0] and not process.returncode
    assert field.images()["checked"][names].tolist() == [True, False, False]


def test_two_tabs_keep_each_others_work(field, serve, open_page):
    address = serve()[1]
    one, other = open_page(address), open_page(address)
    assert shown(one) != shown(other)
    kept, undone = press(one, "u"), press(other, "u")
    later = press(one, "0")
    other.keyboard.press("Backspace")
    expect(other.locator("#facts")).to_contain_text(undone)
    for page in (one, other):
        page.select_option("[name=species]", "unknown")
        page.select_option("[name=checked]", "yes")
        expect(page.locator("#facts")).to_contain_text(kept)
        shown(page)
    type_species(one, "fox")
    expect(one.locator("#status")).to_contain_text("Saved: fox")
    type_species(other, "hare")
    expect(other.locator("#status")).to_contain_text("another tab")
    images = write(one, field)
    assert images["checked"][[kept, later, undone]].tolist() == [True, True, False]
    assert images["label"][kept] == "fox"


def test_the_grid_and_merging_species(field, serve, open_page):
    count = len(set(field.images().query("label == 'empty'")["seq_id"]))
    page = open_page(serve()[1])
    page.keyboard.press("g")
    expect(page.locator("#confirm")).to_have_text(f"Confirm {count} as empty")
    for key in ("ArrowRight", "Space", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#single")).to_be_visible()
    odd = shown(page)
    type_species(page, "fox")
    expect(page.locator("#counts")).to_contain_text(f"{count} of 24")
    for old in ("fox", "zebra"):
        type_species(page, old, opening="r")
        expect(page.locator("#question")).to_contain_text(old)
        type_species(page, "giraffe", opening=None)
        expect(page.locator("#status")).to_contain_text(f"{old} is now giraffe")
    images = write(page, field)
    assert images["label"][odd] == "giraffe" and images["checked"][odd]
    assert {"fox", "zebra"}.isdisjoint([*images["label"], *read(field.out / "sequences.csv")])


def test_filters(field, serve, open_page):
    page = open_page(serve()[1])
    page.select_option("[name=camera]", "west")
    day = field.images().query("camera == 'west'")["datetime"].max()[:10]
    page.fill("[name=first_day]", day)
    expect(page.locator("#facts")).to_contain_text(f"west · {day}")
    page.fill("[name=last_day]", "2001-01-01")
    expect(page.locator("#finished")).to_be_visible()


def test_missing_photos_and_an_unplugged_disk_are_said(field, serve, open_page):
    for name in field.images().query("review_order == 1").index:
        (field.cards / name).unlink()
    page = open_page(serve()[1])
    expect(page.locator("#no-picture")).to_contain_text("there is no such file")
    press(page, "1", moves_on=False)
    expect(page.locator("#status")).to_contain_text("cannot be decided")
    field.cards.rename(field.cards.with_name("away"))
    expect(page.locator("#trouble")).to_contain_text("unplugged")


def test_only_the_page_itself_is_answered(serve):
    address = urlsplit(serve()[1])

    def status(path, body=None, **headers):
        headers = {"Content-Type": "application/json"} | headers
        with closing(http.client.HTTPConnection(address.netloc)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            with connection.getresponse() as response:
                return response.status

    home, decision = address.path, {"tab": "a", "bursts": [{"burst": 0, "revision": 0}]}
    assert address.hostname == "127.0.0.1" and status(f"{home}photo/0") == 200
    assert status("/photo/0") == status("/") == status("/wrong/photo/0") == 403
    assert status(f"{home}photo/0", Host="elsewhere.test") == 403
    assert status(f"{home}photo/0", **{"Sec-Fetch-Site": "cross-site"}) == 403
    assert status(f"{home}photo/72") == status(f"{home}..%2Fserver.py") == 404
    decide, fox = f"{home}api/decide", decision | {"labels": [{"name": "fox"}]}
    assert status(decide, fox, Origin="http://elsewhere.test") == 403
    assert status(decide, fox, **{"Content-Type": "text/plain"}) == 415
    for labels in ([{"name": " "}], [{"name": "fox", "count": -1}], "fox"):
        assert status(decide, decision | {"labels": labels}) == 400
    assert status(decide, fox) == 200


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "mjpeg"), ("a.mov", "mpeg4"), ("a.mp4", "libx264")]
)
def test_a_clip_plays_whatever_its_codec(field, serve, open_page, name, codec):
    clip(field.cards / "video" / name, [Image.new("RGB", (160, 120), "red")] * 3, codec)
    field.predict()
    page = open_page(serve()[1])
    page.select_option("[name=camera]", "video")
    expect(page.locator("#clip")).to_be_visible()
    expect(page.locator("#clip")).to_have_js_property("videoWidth", 160)
    expect(page.locator("#clip")).not_to_have_js_property("currentTime", 0)


def test_undo_leaves_a_tables_decisions_alone(field, serve, open_page):
    field.edit({field.bursts()[0][0]: {"label": "hare"}})
    page = open_page(serve()[1])
    page.keyboard.press("Backspace")
    expect(page.locator("#status")).to_contain_text("nothing to undo")
    assert write(page, field)["checked"].sum() == 3


def test_the_random_sample_is_offered_on_the_page_in_the_table_and_in_the_report(
    field, serve, open_page
):
    images = field.images()
    sample = images["seq_id"][images["random_sample"]]
    assert sample.nunique() == 10
    assert "No estimate" in (field.out / "report.html").read_text()
    page = open_page(serve()[1])
    expect(page.locator("#estimate")).to_contain_text("check the sample's next 10")
    page.select_option("[name=checked]", "sample")
    expect(page.locator("#facts")).to_contain_text(re.compile("|".join(sample.index)))
    names = [press(page, "1") for _ in range(9)]
    assert images["seq_id"][names].isin(sample).all()
    # The estimate follows a background refit, the first of which imports SciPy.
    expect(page.locator("#estimate")).to_contain_text(
        "10 bursts drawn at random, 1 of them", timeout=30_000
    )
