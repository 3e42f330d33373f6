"""Tests the live page in Chromium, and saves screenshots: browser.py BINARY DIRECTORY."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.ui import Select, WebDriverWait

BINARY, SCREENSHOTS = sys.argv[1], Path(sys.argv[2])
MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'

with socket.create_server(("127.0.0.1", 0)) as probe:
    ADDRESS = f"127.0.0.1:{probe.getsockname()[1]}"


def start(*arguments):
    job = subprocess.Popen(
        [BINARY, *arguments, "--serve", ADDRESS],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    jobs.append(job)
    assert ADDRESS in job.stderr.readline()
    return job


def send(job, number, likes, followers, text="made up", lang="en"):
    user = {"screen_name": text, "followers_count": followers}
    tweet = {"id_str": number, "text": text, "lang": lang, "favorite_count": likes, "user": user}
    print(json.dumps(tweet), file=job.stdin, flush=True)


def shows(selector, text):
    def holds(_):
        return text in browser.find_element("css selector", selector).text

    WebDriverWait(browser, 60, 0.05, [StaleElementReferenceException]).until(holds, f"no {text!r} in {selector}")


def count(selector):
    return browser.execute_script("return document.querySelectorAll(arguments[0]).length", selector)


def screenshots(name):
    backgrounds = set()
    for scheme in ["light", "dark"]:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.add(browser.find_element("tag name", "body").value_of_css_property("background-color"))
        browser.save_screenshot(str(SCREENSHOTS / f"{name}-{scheme}.png"))
    assert len(backgrounds) == 2


def the_front_follows_the_stream_and_markup_stays_text():
    job = start("skyline", "-q", "likes max, followers max", "--by", "lang")
    browser.get(f"http://{ADDRESS}/")
    send(job, "loser", 1, 1)
    shows("#recent", "loser arrived")
    send(job, MARKUP, 5, 5, text=MARKUP)
    send(job, "other", 2, 2, lang=MARKUP)
    shows("#recent", f"loser dominated by {MARKUP}")
    shows("#rows", "other")
    shows("#details", MARKUP)
    assert (count("circle.winner"), count("circle.loser"), count("img"), count("script")) == (2, 1, 0, 1)
    assert browser.execute_script("return window.hacked") is None

    Select(browser.find_element("id", "view")).select_by_value("parallel")
    assert count("path.winner") == 2
    Select(browser.find_element("id", "key")).select_by_visible_text("en")
    assert (count("path.winner"), count("#rows tr")) == (1, 1)
    requested = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(f"http://{ADDRESS}/") for url in requested)
    job.kill()
    job.wait()
    shows("#status", "connection lost")


def the_page_reconnects_and_says_when_the_job_has_ended():
    job = start("run", "jobs/forest-fire.toml", "--best", "3", "--speed", "600")
    shows("#title", "temp max")
    shows("#groups", "beats")
    assert job.wait() == 0
    shows("#status", "the job has ended")


def a_finished_job_can_stay_on_show():
    query = "likes max, followers max, statuses max, hashtags in (olympics, teamgermany)"
    for name, arguments in [("groups", ["run", "jobs/forest-fire.toml", "--best", "3"]), ("tweets", ["-q", query])]:
        job = start(*(["skyline", "--generated", "tweets"] if name == "tweets" else []), *arguments, "--keep-serving")
        browser.get(f"http://{ADDRESS}/")
        shows("#status", "the job has ended")
        assert count(".winner") > 3
        screenshots(name)
        job.terminate()
        assert job.wait() == 143


SCREENSHOTS.mkdir(parents=True, exist_ok=True)
options = webdriver.ChromeOptions()
for flag in ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1280,1100"]:
    options.add_argument(flag)
jobs = []
with webdriver.Chrome(options, Service("/usr/bin/chromedriver")) as browser:
    try:
        the_front_follows_the_stream_and_markup_stays_text()
        the_page_reconnects_and_says_when_the_job_has_ended()
        a_finished_job_can_stay_on_show()
        faults = [entry for entry in browser.get_log("browser") if entry["source"] in ("javascript", "security")]
        assert not faults, faults
    finally:
        for job in jobs:
            job.kill()
print("browser: 3 passed, 0 failed")
