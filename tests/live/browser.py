"""Chromium with no network: every name and address but 127.0.0.1 fails to resolve."""

import os
import shutil

import pytest
from selenium import webdriver

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-dev-shm-usage", "--hide-scrollbars"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DESKTOP, PHONE = 1200, 360


class Browser(webdriver.Chrome):
    def __init__(self):
        browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (browser and driver):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("needs chromium and chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = browser
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in FLAGS + ["--no-sandbox"] * is_root:
            options.add_argument(flag)
        super().__init__(options, webdriver.ChromeService(driver))

    def pretend(self, width, scheme, height=900):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [preference]})

    def find(self, selector):
        return self.find_element("css selector", selector)

    def text(self, selector="main"):
        """What is visible there, or None. In one call, since a refresh replaces the elements."""
        text = self.execute_script(
            "return document.querySelector(arguments[0])?.innerText", selector
        )
        return text and " ".join(text.split())

    def follow(self, link_text):
        script = "return [...document.links].find(a => a.innerText == arguments[0]).href"
        self.get(self.execute_script(script, link_text))

    def refresh_now(self):
        """Run the page's own refresh, without waiting for its timer."""
        self.execute_async_script("refresh().then(arguments[0])")

    def save_whole_page(self, path, width, scheme):
        self.pretend(width, scheme)
        self.pretend(width, scheme, self.execute_script("return document.body.scrollHeight"))
        self.save_screenshot(str(path))
