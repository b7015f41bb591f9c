"""The page of `explain` in two browsers."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from helpers import format_inkml, generate_strokes, render_line
from PIL import ImageFilter
from right_to_left import generate_lines
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import hmmhtr

SMALL_MODEL = {"states": 6, "gaussians": 2, "tune": ()}
READ_SEARCH_PANEL_SCRIPT = """
const getText = element => element.textContent, getElement = id => document.getElementById(id);
const readList = id => ({
  caption: getElement(id).caption.textContent,
  rows: [...getElement(id).tBodies[0].rows].map(row => [...row.cells].map(getText)),
});
return Array.from({length: +getElement("frame").max + 1}, (_, frame) => {
  getElement("frame").value = frame;
  getElement("frame").dispatchEvent(new Event("input"));
  return {
    summary: getElement("summary").textContent, reason: getElement("reason").textContent,
    lists: ["active", "dropped", "merges", "word-ends"].map(readList),
    dots: ["best", "kept", "dropped"].map(kind => document.querySelectorAll(`#tree .${kind}`).length),
  };
});
"""


@pytest.fixture(scope="module")
def pages(demo, recognizer, training, tmp_path_factory):
    """Return an explanation and the path of its page for each kind of model."""
    directory, classic = tmp_path_factory.mktemp("explain"), hmmhtr.load(demo.directory / "model.hmmhtr")
    text = "bell my weighs a lantern"
    image, rtl_lines, pen_lines = render_line(text).filter(ImageFilter.GaussianBlur(2)), generate_lines(range(12)), []
    for line in training[:12]:
        (path := directory / f"{line.id}.inkml").write_text(format_inkml(generate_strokes(line.text)))
        pen_lines.append(hmmhtr.Line(line.id, path, line.text))
    explanations = {
        "classic": classic.explain(image, text),
        "open vocabulary": recognizer.with_settings(max_active=100).explain(image, text),
        "pruned": classic.with_settings(beam=2).explain(render_line("boat a mends baker"), "boat a mends baker"),
        "right-to-left characters": hmmhtr.train(rtl_lines, preset="classic", unit="char", **SMALL_MODEL).explain(
            rtl_lines[0]
        ),
        "pen": hmmhtr.train(pen_lines, preset="online", unit="word", **SMALL_MODEL).explain(pen_lines[0]),
    }
    for name, explanation in explanations.items():
        explanation.save(directory / f"{name}.html")
    return {name: (explanation, directory / f"{name}.html") for name, explanation in explanations.items()}


def count_listed_items(listing):
    """Return the total that the caption states, after checking its count of rows."""
    numbers = [int(number.replace(",", "")) for number in re.findall(r"[\d,]+", listing["caption"])] or [0]
    assert numbers[0] == len(listing["rows"])
    return numbers[-1]


@pytest.mark.parametrize("name", ["classic", "open vocabulary", "pruned", "right-to-left characters", "pen"])
def test_search_panel_agrees_with_its_tables_at_every_frame(name, pages, browser):
    explanation, path = pages[name]
    assert browser.open_file(path).get_text("#reading") == explanation.text
    *panels, last_panel = browser.run_script(READ_SEARCH_PANEL_SCRIPT)
    for frame, panel in enumerate(panels):
        numbers = [
            float(number.replace(",", ""))
            for number in re.findall(r"-?\d[\d,]*(?:\.\d)?", panel["summary"].replace(", ", " "))
        ]
        active, dropped, *other_lists = panel["lists"]
        threshold = numbers[1]
        assert numbers == [frame, threshold, count_listed_items(active), count_listed_items(dropped)]
        assert all(count_listed_items(listing) >= bool(listing["rows"]) for listing in other_lists)
        active_scores, dropped_scores = ([float(row[3]) for row in listing["rows"]] for listing in (active, dropped))
        assert active_scores[0] == 0
        assert active_scores + dropped_scores == sorted(active_scores + dropped_scores, reverse=True)
        assert min(active_scores) >= threshold >= max(dropped_scores, default=threshold)
        for _, optical_score, lm_score, score in active["rows"] + dropped["rows"]:
            assert float(optical_score) + float(lm_score) == pytest.approx(float(score))
        assert panel["dots"] == [1, len(active_scores) - 1, len(dropped_scores)]
        assert (f"threshold of {threshold:.1f}" in panel["reason"]) == bool(dropped_scores)
    assert any(panel["lists"][1]["rows"] for panel in panels)
    assert any("max_active" in panel["summary"] for panel in panels) == (name == "open vocabulary")
    assert f"best complete line, {explanation.search_text}." in last_panel["reason"]
    assert not re.search("</?s>|<unk>|<space>", str([*panels, last_panel, browser.get_text("body")]))


def test_each_term_is_defined_where_it_first_appears(pages, browser):
    browser.open_file(pages["classic"][1])
    browser.run_script("for (const term of document.querySelectorAll('dfn')) term.prepend('¶')")
    for term in "frame", "state", "hypothesis", "score", "beam", "lexicon", "back-off", "lattice", "posterior":
        paragraphs = "\n".join(browser.get_texts("p, li, th"))
        assert re.search(f"(.){term}", paragraphs)[1] == "¶", term
    assert re.search(r"On the frames alone, the transcript scores \d+\.\d higher", browser.get_text("#verdict"))


def test_verdict_links_to_the_frame_at_which_the_transcript_is_dropped(pages, browser):
    browser.open_file(pages["pruned"][1]).find_element("#verdict a").click()
    assert ("✓" in browser.get_text("#dropped")) == ("among the dropped" in browser.get_text("#verdict"))
    assert "✓" not in browser.get_text("#active")
    browser.find_element("#frame").send_keys(Keys.LEFT)
    assert "✓" in browser.get_text("#active")


def test_frame_follows_keys_and_clicks_but_not_a_passing_pointer(pages, browser):
    explanation, path = pages["classic"]

    def get_frame():
        (frame,) = set(browser.get_texts(".frame-index"))
        return int(frame)

    browser.open_file(path).find_element("#window-frame").send_keys(Keys.HOME, Keys.RIGHT, Keys.RIGHT)
    browser.find_element("[data-step='1']").send_keys(Keys.ENTER)
    ActionChains(browser.driver, 0).move_to_element(browser.find_element("#search-position")).perform()
    assert get_frame() == 3
    browser.find_element("#normalized").click()
    frame = get_frame()
    assert frame == pytest.approx(explanation.scores.frame_count / 2, abs=2)
    expected_features = explanation.system.compute_frames(explanation.preprocessed)[frame]
    assert list(map(float, browser.get_texts("#cells td"))) == pytest.approx(expected_features, abs=0.006)
    assert browser.run_script("return document.querySelectorAll('#grid rect').length") == 16
    *sums, combined, emission, total = map(float, browser.get_texts("#viterbi-cell td:last-child"))
    assert (combined, total) == pytest.approx((max(sums), combined + emission), abs=0.03)
    ActionChains(browser.driver, 0).move_to_element_with_offset(
        browser.find_element("#image"), -120, 0
    ).click().perform()
    frame = get_frame()
    assert frame < explanation.scores.frame_count / 4
    browser.find_element("#play").click()
    WebDriverWait(browser.driver, 10, 0.1).until(lambda _: get_frame() > frame)


@pytest.mark.parametrize("name", ["classic", "open vocabulary"])
def test_sliders_rescore_as_python_does_and_agree_with_their_labels_after_back(name, pages, browser):
    (explanation, path), displayed_texts = pages[name], set()

    def assert_page_matches_python():
        script = (
            "return ['#scale', '#penalty', '[name=order]:checked', '#frame'].map(s => +document.querySelector(s).value)"
        )
        scale, penalty, order_number, frame = browser.run_script(script)
        assert list(map(float, browser.get_texts("output"))) == [scale, penalty]
        assert f"frame {frame}," in browser.get_text("#summary")
        expected_text = explanation.rescore(scale=scale, penalty=penalty, order=explanation.orders[order_number - 1])
        assert browser.get_text("#rescored") == expected_text
        displayed_texts.add(expected_text)

    assert browser.open_file(path).get_text("#rescored") == explanation.search_text
    assert " ".join(browser.get_texts("#lattice .best-path")) == explanation.search_text
    for selector, key in (
        ("#scale", Keys.END),
        ("#penalty", Keys.HOME),
        ("[name=order]", Keys.SPACE),
        ("#frame", Keys.HOME),
    ):
        browser.find_element(selector).send_keys(key)
        assert_page_matches_python()
    assert len(displayed_texts) > 1 or name != "classic"
    browser.driver.get(pages["pruned"][1].as_uri())
    browser.driver.back()
    assert_page_matches_python()
    browser.find_element("#reset").click()
    assert browser.get_text("#rescored") == explanation.search_text


def test_browser_fixture_notices_errors_and_requests(browser, demo, write_file):
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/x.png"
        try:
            browser.driver.get(write_file("bad.html", f"<img src='{url}'><script>fail()</script>").as_uri())
            WebDriverWait(browser.driver, 10, 0.1).until(
                lambda _: url in browser.events and "fail" in str(browser.events)
            )
        finally:
            server.shutdown()
    browser.driver.get("about:blank")
    browser.events.clear()
