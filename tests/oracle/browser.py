"""browser.py look|report PAGE [SCREENSHOT]: uses a page in Firefox, and prints what it saw.

The page comes from a server that is also the browser's proxy, and so hears of every request.
"""

import base64
import http.server
import io
import json
import os
import shutil
import struct
import sys
import threading
import wave
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

LOSS = "document.querySelector('[data-name=\"train/loss\"]')"
# It goes before the page's own scripts. A request that the page's policy blocks counts too.
WATCHER = b"""<head><script>window.problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("unhandledrejection", (event) => problems.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""


def serve(page, requests):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/") or self.headers["Referer"]:
                requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            if self.path == f"/{page.name}":
                self.wfile.write(page.read_bytes().replace(b"<head>", WATCHER, 1))

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def firefox(port):
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(Path(sys.prefix, "bin/FirefoxApp/firefox"))
    options.set_preference("network.proxy.type", 1)
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", port)
    libraries = os.environ | {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}
    service = webdriver.FirefoxService(shutil.which("geckodriver"), env=libraries)
    browser = webdriver.Firefox(options, service)
    browser.set_window_size(1400, 1500)
    return browser


def use_report(browser):
    def js(code):
        return browser.execute_script(f"return {code}")

    def curves():
        return js(f"Object.fromEntries({LOSS}.data.map((trace) => [trace.name, trace.y]))")

    def rates_after_a_click():
        headers = browser.find_elements(By.CSS_SELECTOR, "#runs th")
        column = [each.get_property("textContent") for each in headers].index("optimizer.args.lr")
        headers[column].find_element(By.TAG_NAME, "button").send_keys(Keys.ENTER)
        cells = browser.find_elements(By.CSS_SELECTOR, f"#runs td:nth-child({column + 1})")
        return [cell.get_property("textContent") for cell in cells]

    seen = {"losses": curves()}
    seen["picture_sizes"] = js("[...document.images].map((i) => [i.naturalWidth, i.naturalHeight])")
    sound = js("document.querySelector('audio').src").removeprefix("data:audio/wav;base64,")
    with wave.open(io.BytesIO(base64.b64decode(sound, validate=True))) as frames:
        seen["sound"] = list(struct.iter_unpack("<hh", frames.readframes(100)))
    js(f"Plotly.Fx.hover({LOSS}, {LOSS}.data.map((_, n) => ({{curveNumber: n, pointNumber: 1}})))")
    seen["hover"] = js(f"{LOSS}.querySelector('.hoverlayer').textContent")
    seen["ascending"], seen["descending"] = rates_after_a_click(), rates_after_a_click()
    browser.find_element(By.ID, "smoothing").send_keys(Keys.END)
    seen["smoothed"] = curves()
    browser.find_element(By.ID, "log").click()
    seen["axis"] = js(f"{LOSS}._fullLayout.yaxis.type")
    js(f"Plotly.relayout({LOSS}, {{'xaxis.range[0]': 2, 'xaxis.range[1]': 5}}).then(() => null)")
    seen["zoom_of_other_chart"] = js("document.querySelector('.chart')._fullLayout.xaxis.range")
    seen["text"] = js("[...document.querySelectorAll('td, h3')].map((e) => e.textContent).join()")
    browser.find_element(By.CSS_SELECTOR, "#runs td input").click()
    seen["lines_after_hiding_one"] = js(f"{LOSS}.querySelectorAll('path.js-line').length")
    return seen


if __name__ == "__main__":
    task, page, *screenshot = sys.argv[1:]
    requests = []
    port = serve(Path(page), requests)
    with firefox(port) as browser:
        browser.get(f"http://127.0.0.1:{port}/{Path(page).name}")
        first = WebDriverWait(browser, 60).until(
            lambda _: browser.find_element(By.CSS_SELECTOR, ".chart:has(path.js-line)")
        )
        seen = {"drawn_lines": len(first.find_elements(By.CSS_SELECTOR, "path.js-line"))}
        for file in screenshot:
            browser.save_screenshot(file)
        if task == "report":
            seen |= use_report(browser)
        seen["problems"] = browser.execute_script("return problems")
        seen["hit"] = browser.execute_script("return 'hit' in window")
    json.dump(seen | {"requests": requests}, sys.stdout)
