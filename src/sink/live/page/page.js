// Follows the job's event stream. Users' text only ever enters the page as textContent.

import { drawChart } from "./chart.js";

/**
 * @typedef {string | null | (string | null)[]} Key
 * @typedef {{id: string, n: number, key: Key, layer: number, values: string[], details: Record<string, string>}} Row
 * @typedef {{group: string[], key: Key, score: number | null}} Group
 * @typedef {{at: string, op: string, ids: string[], key: Key, why: string | null, by: string | null}} Change
 * @typedef {{status: string, rows_read: number, watermark: string | null, fields: string[], total: number, rows: Row[],
 *   groups: Group[], counts: {key: Key, count: string}[]}} Result
 * @typedef {{title: string, by: string | null, layered: boolean, rate: number, result: Result,
 *   chart: import("./chart.js").Chart, recent: Change[]}} State
 */

const TABLE_ROWS = 300;

/** @type {Record<string, string>} */
const STATUS = { running: "running", ended: "the job has ended", stopped: "the job was stopped", failed: "the job has failed", lost: "connection lost, retrying" };

/** @type {State | null} */
let state = null;
/** @type {Row | null} */
let chosen = null;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const select = (/** @type {string} */ id) => /** @type {HTMLSelectElement} */ (byId(id));
const keyText = (/** @type {Key} */ key) => (Array.isArray(key) ? key.join(", ") : key || "");
const number = (/** @type {number} */ value) => Math.round(value).toLocaleString("en");

/**
 * @param {string} tag
 * @param {string | Node[]} content
 * @param {string} [className]
 * @returns {HTMLElement}
 */
function element(tag, content, className = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...(typeof content === "string" ? [content] : content));
  return node;
}

/**
 * @param {string} id
 * @param {Node[]} children
 * @returns {void}
 */
function fill(id, children) {
  byId(id).replaceChildren(...children);
}

/**
 * Replaces the options of a menu, unless they are the same: it may be open.
 * @param {string} id
 * @param {[string, string][]} options each value with its label
 * @param {string} initial
 * @returns {void}
 */
function offer(id, options, initial) {
  const menu = select(id), signature = JSON.stringify(options);
  if (menu.dataset.signature === signature) return;
  const value = menu.dataset.signature ? menu.value : initial;
  menu.dataset.signature = signature;
  fill(id, options.map(([value, label]) => new Option(label, value)));
  menu.value = options.some(([option]) => option === value) ? value : initial;
}

/**
 * @param {string} status
 * @returns {void}
 */
function showStatus(status) {
  byId("status").textContent = STATUS[status];
  byId("status").className = status;
}

/**
 * @param {State} state
 * @returns {string | null} the key to show, or null for all
 */
function showControls({ by, chart }) {
  if (!select("x").options.length) select("view").value = chart.axes.length === 2 ? "scatter" : "parallel";
  /** @type {[string, string][]} */
  const axes = chart.axes.map((axis, index) => [String(index), axis.name]);
  offer("x", axes, "0");
  offer("y", axes, String(Math.min(1, axes.length - 1)));
  const held = by !== null && select("key").value.startsWith("=") ? [select("key").value.slice(1)] : [];
  const keys = [...new Set(chart.points.map((point) => point.key).concat(held))].sort();
  offer("key", [["all", "all"], ...keys.map((key) => /** @type {[string, string]} */ ([`=${key}`, key || "(missing)"]))], "all");
  byId("by").textContent = by;
  const scatter = select("view").value === "scatter";
  Object.entries({ x: scatter, y: scatter, key: by !== null }).forEach(([id, shown]) => {
    /** @type {HTMLElement} */ (select(id).parentElement).hidden = !shown;
  });
  return select("key").value === "all" ? null : select("key").value.slice(1);
}

/**
 * @param {State} state
 * @param {Row[]} rows
 * @returns {void}
 */
function showRows({ by, layered, result }, rows) {
  const columns = (/** @type {string} */ id, /** @type {string[]} */ values, /** @type {string} */ key, /** @type {string} */ layer) =>
    [id, ...values, ...(by === null ? [] : [key]), ...(layered ? [layer] : [])];
  const shown = rows.slice(0, TABLE_ROWS);
  byId("rows-title").textContent = shown.length < result.total ? `Rows (${number(shown.length)} of ${number(result.total)})` : "Rows";
  fill("head", [element("tr", columns("id", result.fields, by || "", "layer").map((name) => element("th", name)))]);
  fill("rows", shown.map((row) => {
    const cells = columns(row.id, row.values, keyText(row.key), String(row.layer)).map((text) => element("td", text));
    const line = element("tr", cells, isChosen(row) ? "chosen" : "");
    line.addEventListener("pointerdown", () => choose(row));
    return line;
  }));
  const row = chosen || shown[0];
  const pairs = row ? Object.entries({ id: row.id, row: String(row.n), ...row.details }) : [];
  fill("details", pairs.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
}

/**
 * @param {Row} row
 * @returns {boolean}
 */
function isChosen(row) {
  return chosen !== null && chosen.n === row.n && chosen.id === row.id;
}

/**
 * @param {Row} row
 * @returns {void}
 */
function choose(row) {
  chosen = row;
  render();
}

/** @returns {void} */
function render() {
  if (!state) return;
  const { result } = state;
  const key = showControls(state);
  const isShown = (/** @type {{key: Key}} */ item) => key === null || keyText(item.key) === key;
  const keyed = (/** @type {string} */ text, /** @type {Key} */ of) => (of && key === null ? `${keyText(of)}: ${text}` : text);
  byId("title").textContent = state.title;

  const counts = result.counts.filter(isShown);
  const facts = {
    "rows read": number(result.rows_read),
    "rows a second": result.status === "running" ? number(state.rate) : null,
    "in the result": number(result.total),
    groups: counts.length === 1 ? counts[0].count.replace(/\B(?=(\d{3})+$)/g, ",") : null,
    watermark: result.watermark && result.watermark.replace(/\.\d+/, ""),
  };
  fill("facts", Object.entries(facts).flatMap(([name, value]) => (value === null ? [] : [element("div", [element("dt", name), element("dd", value)])])));

  drawChart(byId("chart"), state.chart, {
    view: select("view").value,
    x: Number(select("x").value),
    y: Number(select("y").value),
    key,
    chosen: result.rows.findIndex(isChosen),
    choose: (index) => choose(result.rows[index]),
  });
  showRows(state, result.rows.filter(isShown));

  byId("groups-section").hidden = !result.counts.length;
  byId("groups-title").textContent = result.groups.some((group) => group.score !== null) ? "Best groups" : "First groups";
  fill("groups", result.groups.filter(isShown).map(({ group, key, score }) =>
    element("li", [element("span", keyed(group.join(" + "), key)), element("small", score === null ? "" : `beats ${number(score)}`)])));
  fill("recent", state.recent.filter(isShown).map(({ at, op, ids, key, why, by }) => {
    const text = `${op === "+" ? "+" : "−"} ${keyed(ids.join(" + "), key)} ${why || ""}${by === null ? "" : ` by ${by}`}`;
    return element("li", [element("span", text, op === "+" ? "enter" : "leave"), element("small", at.replace(/^.*T|(\.\d+)?Z$/g, ""))]);
  }));
}

/** @returns {void} */
function listen() {
  const events = new EventSource("events");
  events.addEventListener("message", (event) => {
    state = JSON.parse(event.data);
    showStatus(state ? state.result.status : "running");
    render();
  });
  events.addEventListener("error", () => {
    if (!state || state.result.status === "running") showStatus("lost");
    // A browser gives up by itself after some kinds of failure.
    events.close();
    setTimeout(listen, 1000);
  });
}

byId("controls").addEventListener("change", render);
listen();
