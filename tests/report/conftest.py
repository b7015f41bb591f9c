"""Headless Chromium in light mode and Firefox in dark mode, each as wide as a phone."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

PHONE_VIEWPORT = {"width": 390, "height": 800}
CHROMIUM_ARGUMENTS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()
FIREFOX_PREFERENCES = {"layout.css.prefers-color-scheme.content-override": 0}  # dark
# The lowest contrast ratio, by the definition of WCAG 2, of any text against the nearest opaque background.
MIN_CONTRAST_SCRIPT = """
const parse = color => color.match(/[\\d.]+/g).map(Number);
const getLuminance = color => 0.05 + [0.2126, 0.7152, 0.0722].reduce(
  (sum, weight, index) => sum + weight * ((color[index] / 255 + 0.055) / 1.055) ** 2.4, 0);
return Math.min(...[...document.querySelectorAll("body :not(style, script, option, select, button, svg *)")]
  .filter(element => [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim()))
  .map(element => {
    let parent = element;
    while (parse(getComputedStyle(parent).backgroundColor)[3] < 1) parent = parent.parentElement;
    const [text, background] = [getComputedStyle(element).color, getComputedStyle(parent).backgroundColor]
      .map(parse).map(getLuminance);
    return Math.max(text / background, background / text);
  }));
"""


def start_chromium():
    options = webdriver.ChromeOptions()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for argument in CHROMIUM_ARGUMENTS + ["--no-sandbox"] * is_root:
        options.add_argument(argument)
    options.binary_location, options.enable_bidi = shutil.which("chromium") or "", True
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def start_firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.preferences.update(FIREFOX_PREFERENCES)
    options.binary_location, options.enable_bidi = shutil.which("firefox-esr") or "", True
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))


class Browser:
    def __init__(self, driver):
        self.driver, self.events, self.run_script = driver, [], driver.execute_script
        driver.script.add_console_message_handler(self.events.append)
        driver.script.add_javascript_error_handler(self.events.append)
        driver.network.add_event_handler("before_request_sent", self._record_request)
        driver.browsing_context.set_viewport(driver.current_window_handle, PHONE_VIEWPORT)

    def _record_request(self, event):
        parameters = event if isinstance(event, dict) else vars(event)
        if not (parameters.get("navigation") or parameters["request"]["url"].startswith("data:")):
            self.events.append(parameters["request"]["url"])

    def open_file(self, path):
        """Open a page, and check that it is readable: its images load, it fits the width, and its text stands out."""
        self.driver.get(path.absolute().as_uri())
        assert self.run_script("return [...document.images].every(image => image.naturalWidth > 0)")
        assert self.run_script("return document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
        assert self.run_script(MIN_CONTRAST_SCRIPT) >= 4.5
        is_dark = self.run_script("return getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
        assert is_dark == (self.driver.name == "firefox")
        return self

    def find_element(self, selector):
        element = self.driver.find_element(By.CSS_SELECTOR, selector)
        self.run_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def get_texts(self, selector):
        """Return the text of each visible element that matches `selector`."""
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
        )
        return self.run_script(script, selector)

    def get_text(self, selector):
        return self.get_texts(selector)[0]


@pytest.fixture(scope="session", params=[start_chromium, start_firefox], ids=["chromium", "firefox"])
def _session_browser(request):
    with request.param() as driver:
        yield Browser(driver)


@pytest.fixture
def browser(_session_browser):
    """The test fails if a page requests another resource, logs to the console, raises an error or opens a dialog."""
    _session_browser.events.clear()
    yield _session_browser
    _session_browser.driver.get("about:blank")
    assert _session_browser.events == []
