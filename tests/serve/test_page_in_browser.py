"""The server's page, as a person uses it."""

import numpy as np
import polars as pl
import pytest
from browsing import OVERFLOWING
from page_serving import SCRIPT, TOWNS, buyers, chance_shown, listening, press  # noqa: F401
from PIL import Image
from series_data import QUICK, shop_sales, split

from plainnet import Forecaster, LogisticRegression
from plainnet.serve import create_app

TOKEN = "mật khẩu 密码 à"  # its last byte is a space in Latin-1
# Each reply to the form waits in `held` until it is let go, and cannot be cancelled.
HOLD_REPLIES = """() => {
    const fetch = window.fetch;
    window.held = [];
    window.fetch = async (address, request) => {
        const text = await (await fetch(address, {...request, signal: null})).text();
        await new Promise(release => held.push(release));
        return {ok: true, json: async () => JSON.parse(text)};
    };
}"""


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def address(buyers):  # noqa: F811
    with listening(create_app(buyers[1])) as address:
        yield address


def wait_for_held(page, count):
    page.evaluate("async n => { while (held.length < n) await new Promise(go => setTimeout(go, 10)) }", count)


def fits_every_width(page):
    for width in (320, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOWING) == []


def test_what_is_typed_and_chosen_is_what_is_predicted_and_it_survives_a_reload(page, address, buyers):  # noqa: F811
    page.goto(address)
    assert page.get_by_label("sold (as DD/MM/YYYY)").input_value().endswith("/2024")
    town = page.get_by_label("town", exact=True)
    town.select_option(label=SCRIPT)
    assert set(town.locator("option").all_text_contents()) == {"(empty)", *TOWNS, "Another value…"}
    page.get_by_label("area").fill("150")
    page.get_by_label("rent").fill("12,5")
    press(page)
    row = {"area": 150, "rent": 12.5, "town": SCRIPT, "sold": page.get_by_label("sold").input_value()}
    assert chance_shown(page, "Yes") == pytest.approx(buyers[0].predict_proba(row)[0, 1], abs=0.001)
    assert page.locator("img").count() == 0
    fits_every_width(page)

    town.select_option(label="Another value…")
    page.get_by_label("Another value for town").fill("Atlantis")
    page.reload()
    press(page)
    assert page.get_by_label("area").input_value() == "150"
    assert page.locator(".notes li").all_inner_texts() == [
        "“town” is “Atlantis”, which training did not have."
    ]
    page.get_by_role("button", name="Start again").click()
    assert (town.input_value(), page.inner_text("#reply")) == ("town 7", "")


def test_every_bad_field_is_marked_and_the_first_gets_the_focus(page, address):
    page.goto(address)
    page.get_by_label("sold").fill("soon")
    page.get_by_label("rent").fill("cheap")
    press(page)
    assert page.locator("[aria-invalid=true]").count() == page.locator(".problems li").count() == 2
    assert page.evaluate("document.activeElement.value") == "cheap"
    page.get_by_label("rent").fill("7")
    press(page)
    assert page.locator("[aria-invalid=true]").input_value() == "soon"


def test_an_answer_belongs_to_the_inputs_beside_it(page, address):
    page.goto(address)
    page.get_by_label("area").fill("35")
    press(page)
    assert (page.inner_text(".answer"), page.locator(".stale").count()) == ("No", 0)
    page.evaluate(HOLD_REPLIES)
    for count, area in enumerate(("36", "195"), 1):
        page.get_by_label("area").fill(area)
        assert "earlier inputs" in page.inner_text("#status") and page.locator(".stale .answer").count() == 1
        page.get_by_role("button", name="Predict").click()
        assert page.inner_text("#status") == "Working…"
        wait_for_held(page, count)
    for newest_first in (1, 0):
        page.evaluate("at => { held[at](); return new Promise(go => setTimeout(go)) }", newest_first)
        assert (page.inner_text(".answer"), page.locator(".stale").count()) == ("Yes", 0)


def test_the_token_is_asked_for_once_and_again_after_a_401(page, buyers):  # noqa: F811
    apps = [create_app(buyers[1], token=token) for token in (TOKEN, "another")]

    async def restartable(scope, receive, send):
        await apps[0](scope, receive, send)

    with listening(restartable) as address:
        page.goto(address)
        page.get_by_label("token").fill("wrong")
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("That is not the token").wait_for()
        page.get_by_label("token").fill(TOKEN)
        page.evaluate(
            "() => { for (const click of [1, 2]) document.querySelector('#unlock button').click() }"
        )
        page.get_by_label("area").fill("195")
        press(page)
        assert (page.locator(".field").count(), page.inner_text(".answer")) == (4, "Yes")

        apps.pop(0)
        press(page)
        assert page.locator(".answer").count() == 0
        page.get_by_label("token").fill("another")
        page.get_by_role("button", name="Continue").click()
        page.locator("#unlock").wait_for(state="hidden")
        press(page)
        assert (page.get_by_label("area").input_value(), page.inner_text(".answer")) == ("195", "Yes")
    press(page)
    assert "did not answer" in page.inner_text("#status")


def test_a_picture_is_shown_and_one_that_cannot_be_used_is_reported(page, tmp_path):
    noise = np.random.default_rng(0).integers(0, 100, (300, 300), np.uint8)
    images = noise[:60, :64].reshape(60, 8, 8) + 150 * (np.arange(60, dtype=np.uint8) % 2)[:, None, None]
    LogisticRegression().fit(images, ["dark", "light"] * 30).save(tmp_path / "m")
    Image.new("RGB", (40, 30), "white").save(tmp_path / "white.png")
    Image.fromarray(noise).save(tmp_path / "large.png")
    (tmp_path / "words.png").write_text("no picture")
    with listening(create_app(tmp_path / "m", max_bytes=20_000)) as address:
        page.goto(address)
        chooser = page.locator("[type=file]")
        chooser.set_input_files(tmp_path / "white.png")
        press(page)
        page.locator("img").wait_for()
        assert page.inner_text(".answer") == "light"
        assert page.locator("img").evaluate("image => image.naturalWidth") == 40
        for name, words in (("words.png", "cannot be read as a picture"), ("large.png", "a smaller picture")):
            chooser.set_input_files(tmp_path / name)
            press(page)
            assert words in page.inner_text("#result") and page.locator(".answer").count() == 0


def test_a_forecaster_takes_pasted_tables_and_draws_each_series(page, tmp_path):
    past, later = split(shop_sales(shops=2, days=80), 5)
    (model := Forecaster("day", 5, ["shop"], ["price"], **QUICK).fit(past, "units")).save(tmp_path / "m")
    past.write_csv(tmp_path / "past.csv", separator=";")
    with listening(create_app(tmp_path / "m")) as address:
        page.goto(address)
        page.fill("#history", "shop,day,price,units\na,2023-01-02,4,3\na,2023-01-03,4,many")
        press(page, "Forecast")
        assert "'many'. That is in row 2." in page.inner_text(".problems")
        page.get_by_label("A CSV file with the history").set_input_files(tmp_path / "past.csv")
        page.get_by_text("earlier inputs").wait_for()
        press(page, "Forecast")
        assert pl.read_csv(page.input_value("#future").encode(), try_parse_dates=True)["shop", "day"].equals(
            later["shop", "day"]
        )
        press(page, "Forecast")
        assert page.inner_text(".problems").endswith("Fill it in.")
        page.fill("#future", later.drop("units").reverse().write_csv(separator="\t"))
        press(page, "Forecast")
        page.get_by_label("The series to show").select_option(label="shop 'shop 1'")
        expected = model.forecast(past, later, 0.9).filter(shop="shop 1")
        rows = [row.split("\t") for row in page.locator("tr").all_inner_texts()[1:]]
        assert [row[0] for row in rows] == [str(day) for day in expected["day"]]
        shown = np.array([row[1:] for row in rows], float)
        np.testing.assert_allclose(shown, expected["prediction", "lower", "upper"], rtol=1e-3)
        heights = page.locator("circle").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
        values = [*past.filter(shop="shop 1")["units"][-24:], *expected["prediction"]]
        assert np.corrcoef(heights, values)[0, 1] == pytest.approx(-1)
        fits_every_width(page)
