"""The flag "may show a person" on the review page, in a real browser."""

import re

from playwright.sync_api import expect
from tests.helpers import start
from tests.survey.test_people import PERSON, SEQUENCE, cards, get_cells, predict_with_boxes

__all__ = ["cards"]


def test_flag_is_shown_and_only_its_key_clears_it(browser, cards):
    predict_with_boxes(cards, PERSON)
    process = start("review", cards.out, "--no-browser")
    try:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(url)
            check_page(page)
    finally:
        process.kill()
        process.communicate()
    cards.predict()
    assert sorted(get_cells(cards).values()) == ["maybe", "no"]
    assert set(get_cells(cards)) == set(SEQUENCE)


def check_page(page):
    indicator, message = page.locator("#person-status"), page.locator("#status")
    page.select_option("[name=reason]", "may show a person")
    expect(indicator).to_contain_text("May show a person (the detector")
    expect(page.locator("#person")).to_have_class("flagged")
    page.keyboard.press("0")
    expect(page.locator("#finished")).to_be_visible()  # The other burst is not flagged.

    page.select_option("[name=checked]", "yes")
    expect(page.locator("#facts")).to_contain_text("Checked: empty")
    expect(indicator).to_contain_text("May show a person")
    page.keyboard.press("k")
    expect(indicator).to_have_text("Shows no one")
    expect(page.locator("#person")).not_to_have_class("flagged")
    page.keyboard.press("h")
    expect(indicator).to_have_text("Shows a person: withheld")
    for expected in ("Shows no one", "May show a person"):
        page.keyboard.press("Backspace")
        expect(indicator).to_contain_text(expected)

    page.keyboard.press("p")
    page.keyboard.press("k")
    expect(message).to_have_text("Saved: no one in this photo")
    page.keyboard.press("ArrowRight")
    expect(indicator).to_contain_text("May show a person")
