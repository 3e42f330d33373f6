"""Tests the page in Chromium, and saves screenshots: browser.py BINARY DIRECTORY."""

import csv
import io
import json
import random
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.ui import Select, WebDriverWait

BINARY, SCREENSHOTS = sys.argv[1], Path(sys.argv[2])
MARKUP = '</script><!--<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'
HOTELS = ["skyline", "examples/hotels.csv", "-q", "distance min, price min"]

with socket.create_server(("127.0.0.1", 0)) as probe:
    ADDRESS = f"127.0.0.1:{probe.getsockname()[1]}"

jobs: list[subprocess.Popen[str]] = []


def start(*arguments: str) -> subprocess.Popen[str]:
    command = [BINARY, *arguments, "--serve", ADDRESS]
    job = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    jobs.append(job)
    assert job.stderr and ADDRESS in job.stderr.readline()
    return job


def run(*arguments: str, rows: str = "") -> str:
    return subprocess.run([BINARY, *arguments], input=rows, capture_output=True, text=True, check=True).stdout


def open_saved(*arguments: str, rows: str = "") -> str:
    """Opens the job's `--plot` file from the disk, and returns the job's output."""
    output = run(*arguments, "--plot", str(folder / "page.html"), rows=rows)
    browser.get((folder / "page.html").as_uri())
    shows("#status", "saved result")
    return output


def send(job: subprocess.Popen[str], number: str, likes: int, followers: int, author: str, lang: str = "en") -> None:
    user = {"screen_name": author, "followers_count": followers}
    tweet = {"id_str": number, "text": author, "lang": lang, "favorite_count": likes, "user": user}
    print(json.dumps(tweet), file=job.stdin, flush=True)


def find(selector: str) -> WebElement:
    return browser.find_element("css selector", selector)


def texts(selector: str) -> list[str]:
    script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
    return list(browser.execute_script(script, selector))


def until(holds: Callable[[], Any], what: str) -> None:
    WebDriverWait(browser, 60, 0.02).until(lambda _: holds(), what)


def shows(selector: str, text: str) -> None:
    until(lambda: any(text in each for each in texts(selector)), f"no {text!r} in {selector}")


def lists(*names: str) -> None:
    until(lambda: texts("#rows td:nth-child(2)") == list(names), f"the table is not {names}")


def press(*keys: str) -> None:
    ActionChains(browser).send_keys(*keys).perform()


def download() -> list[dict[str, str]]:
    path = folder / "skystream.csv"
    path.unlink(missing_ok=True)
    find("#download").send_keys(Keys.ENTER)
    until(lambda: path.exists() and path.stat().st_size, "nothing was downloaded")
    return list(csv.DictReader(io.StringIO(path.read_text())))


def is_harmless() -> bool:
    return not texts("img:not(#curve)") and browser.execute_script("return window.hacked") is None


def screenshots(name: str) -> None:
    backgrounds = set()
    for scheme in ["dark", "light"]:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.add(find("body").value_of_css_property("background-color"))
        browser.save_screenshot(str(SCREENSHOTS / f"{name}-{scheme}.png"))
    assert len(backgrounds) == 2


def the_front_follows_the_stream_and_markup_stays_text() -> None:
    job = start("skyline", "-q", "likes max, followers max", "--by", "lang")
    browser.get(f"http://{ADDRESS}/")
    send(job, "1", 1, 1, "loser")
    shows("#changes", "@loser arrived and joined the front.")
    send(job, MARKUP, 5, 5, MARKUP)
    send(job, "3", 2, 2, "other", lang=MARKUP)
    shows("#changes", f"@loser left: beaten by @{MARKUP}.")
    shows("#rows", "@other")
    Select(find("#key")).select_by_value("=en")
    lists(f"@{MARKUP}")
    find("#rows tr").send_keys(Keys.ENTER)
    send(job, "4", 9, 1, "later")
    shows("#rows", "@later")
    assert MARKUP in texts("#details dd") and browser.switch_to.active_element.tag_name == "tr"
    assert is_harmless() and len(texts("script")) == 1
    requested = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(f"http://{ADDRESS}/") for url in requested)
    job.kill()
    job.wait()
    shows("#status", "connection lost")


def the_page_reconnects_and_tells_of_groups_in_sentences() -> None:
    job = start("run", "jobs/forest-fire.toml", "--speed", "900")
    shows("#title", "temp max")
    shows("#groups", "beats")
    assert job.wait() == 0
    shows("#status", "the job has ended")
    shows("#changes", " the best group, beating ")
    assert len(texts("#highlights .member")) == 2
    screenshots("groups")

    job = start(*HOTELS, "--keep-serving")
    shows("#title", "distance min")
    job.terminate()
    assert job.wait() == 143


def the_keyboard_reaches_rows_and_why_they_lose() -> None:
    open_saved(*HOTELS)
    assert sorted(texts("#axes .label")) == ["p1", "p11", "p6"]
    assert {"better ←", "better ↓"} <= set(texts("#axes tspan"))
    find("#chart").send_keys(Keys.RIGHT, Keys.RIGHT)
    shows("#tip b", "p6")
    press(Keys.ENTER)
    shows("#why", "On the front")
    shows("#rows .chosen", "p6")
    press(Keys.DOWN, Keys.ENTER)
    shows("#name", "p3")
    shows("#why", "Beaten by 1 row of the result:p6distance 8, against 14price 260, against 340")
    shows("#why", "it needs one of:distance better than 8price better than 260")
    ring, chart = find("#highlights .chosen").rect, find("#chart").rect
    offset = [round(ring[at] - chart[at] + (ring[by] - chart[by]) / 2) for at, by in [("x", "width"), ("y", "height")]]
    press(Keys.ESCAPE)
    shows("#why", "Click a row")
    ActionChains(browser).move_to_element(find("#chart")).move_by_offset(*offset).click().perform()
    shows("#name", "p3")


def the_table_sorts_and_filters_with_the_chart() -> None:
    open_saved(*HOTELS)
    for order in [["p11", "p6", "p1"], ["p1", "p6", "p11"]]:
        find("#head th:nth-child(4) button").send_keys(Keys.ENTER)
        lists(*order)
    find("#filter").send_keys("P1")
    lists("p1", "p11")
    assert sorted(texts("#axes .label")) == ["p1", "p11"]
    find("#list-others").click()
    lists("p1", "p10", "p11")
    find("#clear").click()
    find("#list-others").click()
    find("[aria-label='Greatest price']").send_keys(Keys.PAGE_DOWN * 2)
    lists("p6", "p11")
    assert [row["id"] for row in download()] == ["p6", "p11"]

    find("#clear").click()
    Select(find("#view")).select_by_value("parallel")
    until(lambda: "better ←" not in texts("#axes tspan"), "the view stays")
    axis = find("#axes > line")
    ActionChains(browser).move_to_element(axis).click_and_hold().move_by_offset(0, 120).release().perform()
    lists("p11")
    assert len(texts("#axes .brush")) == 1


def sliders_move_the_picks_as_weights_do() -> None:
    rows = run("generate", "--dist", "anti", "--dims", "3", "--rows", "500") + "none,,,0.001,0.3\nfar,,inf,0.3,-inf\n"
    job = ["skyline", "-q", "a1 min, a2 around 0.1, a3 min", "--pick", "6", "--to", "jsonl"]

    def picks_are(output: str) -> None:
        wanted = [str(json.loads(line)["id"]) for line in output.splitlines()]
        until(lambda: [name.lstrip("#") for name in texts("#picks span:last-child")] == wanted, f"not {wanted}")

    first = open_saved(*job, "--weights", "1,2,1", rows=rows)
    picks_are(first)
    find("[aria-label='Weight of a1']").send_keys(Keys.END)
    second = run(*job, "--weights", "5,2,1", rows=rows)
    assert first != second
    picks_are(second)
    shows("#picks-note", "--pick 6 --weights 5,2,1")
    screenshots("picks")


def offers(count: int) -> str:
    """Writes a file of generated offers, with ties, gaps, units and integers beyond a float's digits."""
    draw, path = random.Random(1).randrange, folder / "it's.csv"
    with path.open("w") as file:
        table = csv.writer(file)
        table.writerow(["id", "shop", "brand", "price", "kg", "max ram", "serial", "secret"])
        for n in range(count):
            brand, kg = ["Acme", "Zenith", MARKUP][draw(3)], draw(8, 40)
            ram = ["512MB", "4GB", "8 GB", "16GB", ""][draw(5)]
            price = 3000 - 60 * kg + draw(30) * 10
            table.writerow([f"o{n}", f"s{draw(2)}", brand, price, kg / 10, ram, 2**60 + draw(9), 7_654_321 + n])
    return str(path)


def prefer(name: str, way: str) -> None:
    Select(find(f"[aria-label='Preference for {name}']")).select_by_value(way)


def the_command_gives_the_same_front(query: str, *job: str) -> None:
    """`job` is the rest of the command, if the page shows only the query."""
    shows("#command", query)
    words = shlex.split(texts("#command")[0])
    output = run(*job, *words[0 if job else 1 :], "--to", "jsonl")
    wanted = sorted(json.loads(line)["id"] for line in output.splitlines())
    shows("#rows-note", f"{len(wanted)} row")
    assert sorted(row["id"] for row in download()) == wanted


def preferences_are_changed_and_the_command_agrees() -> None:
    (folder / "shops.csv").write_text("shop,city\ns0,Oslo\ns1,Bergen\n")
    job = ["skyline", offers(20_000), "-q", "price min, kg around 2", "--where", "brand != 'Zenith'", "--limit", "1"]
    open_saved(*job, "--lookup", f"{folder / 'shops.csv'} on shop", "--by", "shops.city")
    the_command_gives_the_same_front("'price min, kg around 2'")
    Select(find("#add")).select_by_value("max max ram")
    the_command_gives_the_same_front('kg around 2, "max ram" max')
    prefer("price", "max")
    Select(find("#add")).select_by_value("min serial")
    the_command_gives_the_same_front('price max, kg around 2, "max ram" max, serial min')
    prefer("kg", "off")
    prefer("max ram", "min")
    find("#rank").click()
    until(lambda: "rank=on" in browser.current_url, "the address lacks the ranking")
    browser.refresh()
    the_command_gives_the_same_front('price max, "max ram" min, serial min')
    screenshots("what-if")
    find("#undo").click()
    the_command_gives_the_same_front("'price min, kg around 2'")

    job = ["skyline", offers(300), "--where", "secret > 0"]
    open_saved(*job, "-q", "price min", "--select", "price, kg * 1000 as grams")
    assert texts("#add option")[1:] == ["grams max", "grams min"]
    assert not any(word in (folder / "page.html").read_text() for word in ["76543", "secret", "Acme", folder.name])
    Select(find("#add")).select_by_value("min grams")
    the_command_gives_the_same_front("price min, kg * 1000 min", *job)
    open_saved("skyline", offers(20_001), "-q", "price min")
    assert not find("#what-if-section").is_displayed()


def a_shopper_narrows_ranks_pins_and_shares_the_view() -> None:
    job = ["skyline", offers(300), "-q", 'price min, kg min, "max ram" max']
    open_saved(*job)
    find("[aria-label='price to']").send_keys("1800")
    find("[aria-label='kg to']").send_keys("3.2")
    find("[aria-label='Weight of kg']").send_keys(Keys.END)
    find("#rank").click()
    narrowed = [*job, "--where", "price <= 1800 and kg <= 3.2", "--weights", "1,5,1", "--to", "jsonl"]
    picks, ranked = (
        [json.loads(line)["id"] for line in run(*narrowed, *flags).splitlines()]
        for flags in [["--pick", "3"], ["--sort", "compromise()"]]
    )
    until(lambda: texts("#picks span:last-child") == picks, f"the picks are not {picks}")
    until(lambda: texts("#rows td:nth-child(3)") == ranked[:25], f"the table is not {ranked}")
    for place in [1, 2]:
        find(f"#picks li:nth-child({place}) button").click()
        shows("#name", picks[place - 1])
        find("#pin").click()
        shows("#pins th", picks[place - 1])
    Select(find("#colour")).select_by_value("text.brand")
    shows("#legend", "Zenith")
    until(lambda: "colour=" in browser.current_url, "the address lacks the colour")
    parts = ["#picks", "#rows", "#pins", "#legend", "#weights", "#ranges"]
    before, link = [texts(part) for part in parts], browser.current_url
    screenshots("pins")
    browser.get("about:blank")
    browser.get(link)
    until(lambda: [texts(part) for part in parts] == before, "the link shows another view")
    assert is_harmless()

    open_saved(*HOTELS)
    browser.get(f"{browser.current_url}#pin=1&pin=6&pin=999&range.price=x&weight.price=-&view=none&prefer.price=up")
    shows("#pins .trade td", "gains: price −140gives up: distance +4")
    shows("#pins .trade td", "gains: distance −4gives up: price +140")
    lists("p6", "p11", "p1")


def keys_are_searched_and_the_largest_get_panels() -> None:
    rows = "".join(f"k{key},{10**row},{10 ** (9 - row)}\n" for key in range(745) for row in range(1 + key // 100))
    open_saved("skyline", "-q", "a min, b min", "--by", "key", rows=f"key,a,b\n{rows}")
    shows("#chart-note", "The 6 largest of 745 keys")
    assert texts("#axes .switch") == [f"k{key}" for key in range(700, 706)]
    shows("#axes tspan", "better ←, log")
    screenshots("keys")
    find("[aria-label='Logarithmic a']").send_keys(Keys.SPACE)
    until(lambda: "better ←" in texts("#axes tspan"), "the axis stays logarithmic")
    find("#key-search").send_keys("k123", Keys.ENTER)
    shows("#rows-note", "2 rows")
    assert texts("#key option")[1:] == ["k123  (2)"]


def a_saved_page_and_its_download_keep_text_as_text() -> None:
    cells = [MARKUP, "=1+1", "@x", "-2+3", " +cmd", "-2.5", "-", "-1,5", 'a "b",\nc']
    rows = io.StringIO()
    csv.writer(rows).writerows([["id", "a", "b", MARKUP], *([cell, n, -n, cell] for n, cell in enumerate(cells))])
    output = open_saved("skyline", "-q", "a min, b min", "--to", "csv", rows=rows.getvalue())
    shows("#rows", MARKUP)
    assert is_harmless() and len(texts("script")) == 2
    assert {row[MARKUP] for row in download()} == {row[MARKUP] for row in csv.DictReader(io.StringIO(output))}


def a_large_front_is_thinned_and_keeps_its_ends() -> None:
    rows = "".join(f"{n},{100_000 - n},{n * 7919 % 1000}\n" for n in range(100_000))
    open_saved("skyline", "-q", "a min, b min, c min", rows=f"a,b,c\n{rows}")
    shows("#chart-note", "Thinned to 20,000 of 100,000 rows")
    shows("#picks-note", "Of the rows shown")
    assert texts("#ranges .span") == ["0 to 99,999", "1 to 100,000", "0 to 999"]
    screenshots("large")
    assert len(download()) == 20_000


def a_name_is_found_among_ten_thousand() -> None:
    def write(first: str) -> None:
        with (folder / "queries.csv").open("w") as file:
            lines = [[f"user{at}", f"likes max, followers around {at}", ""] for at in range(10_000)]
            csv.writer(file).writerows([["name", "query", "where"], [MARKUP, first, f"text != '{MARKUP}'"], *lines])

    write("likes min")
    job = start("skyline", "--queries", str(folder / "queries.csv"))
    browser.get(f"http://{ADDRESS}/")
    for number, author in enumerate(["small", "middling", "large"]):
        send(job, str(number), 3 - number, 4000 * number, author)
    shows("#queries-note", "10,001 of 10,001")
    lists("@large")
    assert MARKUP in texts("#title")[0] and is_harmless()
    find("#query-search").send_keys("USER400", Keys.ENTER)
    shows("#queries-note", "11 of 10,001")
    shows("#title", "user400: likes max, followers around 400")
    lists("@small")
    Select(find("#query")).select_by_value("user4001")
    lists("@small", "@middling")
    screenshots("queries")
    browser.refresh()
    lists("@small", "@middling")
    browser.get(f"http://{ADDRESS}/?query=nobody")
    shows("#title", "there is no query nobody")
    Select(find("#query")).select_by_index(0)
    lists("@large")
    write("likes max")
    lists()
    send(job, "4", 1, 1, "next")
    lists("@next")
    job.kill()
    job.wait()


TESTS = [
    the_front_follows_the_stream_and_markup_stays_text,
    the_page_reconnects_and_tells_of_groups_in_sentences,
    the_keyboard_reaches_rows_and_why_they_lose,
    the_table_sorts_and_filters_with_the_chart,
    keys_are_searched_and_the_largest_get_panels,
    a_saved_page_and_its_download_keep_text_as_text,
    a_large_front_is_thinned_and_keeps_its_ends,
    sliders_move_the_picks_as_weights_do,
    preferences_are_changed_and_the_command_agrees,
    a_shopper_narrows_ranks_pins_and_shares_the_view,
    a_name_is_found_among_ten_thousand,
]

SCREENSHOTS.mkdir(parents=True, exist_ok=True)
options = webdriver.ChromeOptions()
for flag in ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1440,1100"]:
    options.add_argument(flag)
with tempfile.TemporaryDirectory() as name, webdriver.Chrome(options, Service("/usr/bin/chromedriver")) as browser:
    folder = Path(name)
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": name})
    try:
        for test in TESTS:
            test()
            log = browser.get_log("browser")  # type: ignore[no-untyped-call]
            faults = [entry for entry in log if entry["source"] in ("javascript", "security")]
            assert not faults, faults
    finally:
        for job in jobs:
            job.kill()
print(f"browser: {len(TESTS)} passed, 0 failed")
