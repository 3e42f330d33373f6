// Follows the job's event stream, or shows the result saved in the file, and keeps the parts in step.

import { applyView, applyWays, currentView, viewInAddress, writeAddress } from "./address.js";
import { drawChart, drawHighlights, drawPicks } from "./chart.js";
import { drawKeys, drawPickList, drawRanges, followLogs, listenToControls, makeControls, offerMenus } from "./controls.js";
import { drawChanges, drawDetails } from "./details.js";
import { byId, element, fill, grouped } from "./dom.js";
import { drawPins } from "./pins.js";
import { listenToChart } from "./pointer.js";
import { drawQueries, listenToQueries, wantedQuery } from "./queries.js";
import { filterRows, pickRows, pinOf, rowOfPin, selectRows, state, thousands } from "./state.js";
import { drawTable, listRows, listenToTable, turnToChosen } from "./table.js";
import { drawWhatIf, sceneIf } from "./whatif.js";

/**
 * @typedef {{status: string, read: number, rate?: number | null, watermark?: string | null, lag?: number | null,
 *   queries?: number | null, query?: string | null, stopped?: boolean | null,
 *   connections?: Record<string, {is_up: boolean, reconnections: number}>}} Progress
 * @typedef {import("./state.js").Scene} Scene
 */

/** @type {Record<string, string>} */
const STATUS = {
  running: "running", ended: "the job has ended", stopped: "the job was stopped", failed: "the job has failed",
  saved: "saved result", lost: "connection lost, retrying",
};

/** The job may run on this machine, so drawing its scenes takes one part in this many of the time. */
const DRAWING_SHARE = 20;

/** @type {Progress} */
let progress = { status: "running", read: 0 };

/** @type {EventSource | null} */
let source = null;

/** @returns {void} */
function drawFacts() {
  const { scene, key } = state, counts = (scene.counts || []).filter(([name]) => key === null || name === key);
  const connections = Object.entries(progress.connections || {});
  const facts = {
    "rows read": grouped(progress.read),
    "rows a second": progress.status === "running" && grouped(progress.rate || 0),
    [scene.goal === "groups" ? "rows in groups" : "in the result"]: grouped(scene.total || 0),
    "this query": progress.stopped && "has stopped; see the job's log",
    "unbeaten groups": counts.length === 1 && thousands(counts[0][1]),
    watermark: progress.watermark && progress.watermark.replace("T", " ").replace(/(\.\d+)?Z/, " UTC"),
    "behind the clock": connections.some(([role]) => role === "input") && typeof progress.lag === "number" && `${progress.lag.toFixed(1)} s`,
    ...Object.fromEntries(connections.map(([role, { is_up, reconnections }]) => [role, `${is_up ? "up" : "down"}, ${grouped(reconnections)} reconnections`])),
  };
  fill("facts", Object.entries(facts).flatMap(([name, value]) => (value ? [element("div", [element("dt", name), element("dd", value)])] : [])));
  if (byId("status").className !== progress.status) Object.assign(byId("status"), { textContent: STATUS[progress.status], className: progress.status });
}

/**
 * Each step, with the stages after which it is due.
 * @type {[() => void, string][]}
 */
const STEPS = [
  [selectRows, "rows"], [drawKeys, "rows"], [drawChanges, "rows"], [drawFacts, "rows"], [filterRows, "rows marks"], [pickRows, "rows marks picks"],
  [drawRanges, "rows marks"], [drawChart, "rows marks"], [drawPicks, "rows marks picks"], [drawPickList, "rows marks picks"],
  [listRows, "rows marks picks table"], [turnToChosen, "chosen"], [drawTable, "rows marks picks table chosen"],
  [drawDetails, "rows marks picks chosen pins"], [drawPins, "rows pins"], [drawHighlights, "rows marks picks chosen pointed pins"],
  [writeAddress, "rows marks picks table pins"],
];

/** @type {Set<string>} */
const due = new Set();

/** @returns {void} */
function drawDue() {
  const stages = [...due];
  due.clear();
  if (state.scene.rows) STEPS.forEach(([step, after]) => stages.some((stage) => after.includes(stage)) && step());
}

state.update = (stage) => {
  if (!due.size) requestAnimationFrame(drawDue);
  due.add(stage);
};

/**
 * Shows what the job has sent. With a `view`, all the reader's choices are set anew from it.
 * @type {(view: URLSearchParams | null) => void}
 */
const showView = (view) => {
  // Rows are new objects in each scene.
  const pins = [state.chosen, state.pointed].map((row) => row && pinOf(row));
  if (view) applyWays(view);
  const scene = (state.scene = sceneIf());
  [state.chosen, state.pointed] = pins.map((pin) => (pin === null ? null : rowOfPin(pin)));
  offerMenus();
  if (view) {
    applyView(view);
    makeControls();
    drawWhatIf(() => showView(currentView()));
  }
  followLogs();
  document.title = byId("title").textContent = scene.title;
  byId("main").hidden = false;
  byId("curve-section").hidden = !scene.curve;
  if (scene.curve) byId("curve").setAttribute("src", `data:image/svg+xml,${encodeURIComponent(scene.curve)}`);
  due.add("rows");
  drawDue();
};

/** @type {(scene: Scene) => void} */
const showScene = (scene) => {
  const signature = (/** @type {Scene} */ { title, by, goal, pick, weights }) => JSON.stringify([title, by, goal, pick, weights]);
  const before = state.sent, kept = before.rows && currentView();
  state.sent = scene;
  if (!kept) return showView(viewInAddress());
  if (signature(scene) === signature(before)) return showView(scene.whatIf || before.whatIf ? kept : null);
  // What was chosen for another job or query does not apply.
  Object.assign(state, { chosen: null, pointed: null });
  return showView(new URLSearchParams());
};

/** @returns {void} */
function listen() {
  const query = wantedQuery();
  if (source) source.close();
  const events = (source = new EventSource(query === null ? "events" : `events?${new URLSearchParams({ query })}`));
  /** @type {Scene | null} */
  let waiting = null, next = 0;
  // A browser gives up by itself after some kinds of failure.
  const retry = (/** @type {EventSource} */ own) => (own.onerror = () => {
    own.close();
    if (progress.status === "running") progress.status = "lost";
    drawFacts();
    setTimeout(listen, 1000);
  });
  retry(events);
  events.onmessage = (event) => {
    const now = performance.now(), message = JSON.parse(event.data), isLast = message.progress.status !== "running";
    [progress, waiting] = [message.progress, message.scene || waiting];
    if (isLast) {
      // The job waits for this before it exits.
      events.close();
      retry((source = new EventSource("alive")));
    }
    // A button that is replaced while it is pressed would lose its click.
    if (waiting && (isLast || (now >= next && !document.querySelector("button:active, select:active")))) {
      showScene(waiting);
      [waiting, next] = [null, now + (performance.now() - now) * DRAWING_SHARE];
    }
    drawQueries(progress);
    drawFacts();
  };
}

listenToChart();
listenToControls();
listenToTable();
listenToQueries(listen);
addEventListener("hashchange", () => state.sent.rows && showView(viewInAddress()));
new ResizeObserver(() => state.update("marks")).observe(byId("chart"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => state.update("marks"));
if (byId("saved")) {
  const message = JSON.parse(String(byId("saved").textContent));
  progress = message.progress;
  showScene(message.scene);
} else listen();
