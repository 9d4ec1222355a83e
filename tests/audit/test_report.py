"""The HTML report, opened in a real browser."""

import json
import os
import shutil
import subprocess

import pytest

from stablelearn import audit, datasets

HOSTILE = {
    "Coughing": "<script>alert(1)</script>",
    "Smoking": '"><img src=x onerror=alert(2)>',
    "Genetics": r"$\nosuch{$ {{ 7 * 7 }}",
    "Fatigue": "</svg>[red]=1+1 咳",
    "Allergy": "a_very_long_name_" * 12,
}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
pytestmark = pytest.mark.skipif(CHROMIUM is None or os.name != "posix", reason="needs Chromium")


class Browser:
    """One tab, driven through the DevTools protocol on a pipe."""

    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 <&2 >&2',
            "sh",
            CHROMIUM,
            f"--user-data-dir={profile}",
            *FLAGS,
        ]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.events, self.session = [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self):
        message = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has exited"
            message += byte
        self.events.append(json.loads(message))
        assert self.events[-1].get("method") != "Page.javascriptDialogOpening"
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self.receive()):
            pass
        return reply["result"]

    def open(self, path, width):
        """Load a file, and return the other addresses that it asked for and its console messages."""
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self.receive()
        self.evaluate("0")
        requests = [
            e["params"]["request"]["url"]
            for e in self.events
            if e.get("method") == "Network.requestWillBeSent"
        ]
        console = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        return [url for url in requests if url != path.as_uri()], [
            e for e in self.events if e.get("method") in console
        ]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def close(self):
        """Chromium exits when its pipe closes."""
        self.process.communicate(timeout=60)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    X, y, _ = datasets.make_lucas(1500, random_state=0)
    X = X.rename(columns=HOSTILE).assign(**{"<b>constant</b>": 1})
    path = tmp_path_factory.mktemp("report") / "report.html"
    audit(X, y.rename("</title><i>"), environment=["<u>north", "south"] * 750).to_html(path)
    return path


def test_the_browser_notices_a_request_and_an_error(browser, tmp_path):
    (page := tmp_path / "faulty.html").write_text(
        "<img src=absent.png><script>console.error('oops')</script>"
    )
    requests, console = browser.open(page, 1200)
    assert requests == [(tmp_path / "absent.png").as_uri()]
    assert "oops" in json.dumps(console)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_report_is_silent_self_contained_and_fits_the_screen(browser, report, width):
    assert browser.open(report, width) == ([], [])
    assert browser.evaluate("document.querySelectorAll('figure svg').length") == 8
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_names_are_shown_as_text(browser, report):
    browser.open(report, 1200)
    assert browser.evaluate("document.querySelectorAll('script, img, i, u').length") == 0
    assert browser.evaluate("document.title") == "Shift audit: </title><i>"
    text = browser.evaluate("document.body.innerText")
    assert all(name in text for name in [*HOSTILE.values(), "<b>constant</b>", "<u>north"])
    drawn = browser.evaluate("document.querySelector('#roles-figure').textContent")
    assert all(HOSTILE[name] in drawn for name in ("Coughing", "Genetics", "Fatigue"))
