// The key picker, the weights, the ranges and the chart's menus.

import { hasManyKeys } from "./chart.js";
import { button, byId, clipped, element, fill, grouped, input, offer } from "./dom.js";
import { canPick, choose, endsOf, isFiltered, isInRange, pointAt, rangeShares, setRange, showKey, state, wholeSize } from "./state.js";

/** The most keys that are listed at once. */
const LISTED_KEYS = 200;

/** @type {(label: string, most: number, step: number, value: number) => HTMLInputElement} */
const slider = (label, most, step, value) => {
  const node = Object.assign(document.createElement("input"), { type: "range", min: "0", max: String(most), step: String(step), value: String(value) });
  node.setAttribute("aria-label", label);
  return node;
};

/**
 * Makes the controls for a job's preferences, and forgets what was chosen for another job.
 * @returns {void}
 */
export function resetControls() {
  const { axes, goal, pick, weights } = state.scene;
  Object.assign(state, { key: null, chosen: null, pointed: null, logs: [], ranges: axes.map(() => null), weights: axes.map((_, axis) => (weights.length ? weights[axis] : 1)) });
  const names = axes.map(({ name }, axis) => [String(axis), clipped(name, 40)]);
  input("view").value = axes.length === 2 ? "scatter" : "parallel";
  input("pick").value = String(pick || 3);
  input("filter").value = "";
  offer("x", names, "0");
  offer("y", names, String(Math.min(1, axes.length - 1)));
  offer("colour", [["-1", goal === "skyline" ? "plain" : "layer"], ...names], axes.length > 2 && goal === "skyline" ? "0" : "-1");

  fill("weights", axes.map(({ name }, axis) => {
    const weight = element("small", `× ${state.weights[axis]}`), control = slider(`Weight of ${name}`, Math.max(5, ...state.weights), 0.1, state.weights[axis]);
    control.oninput = () => {
      weight.textContent = `× ${(state.weights[axis] = Number(control.value))}`;
      state.update("picks");
    };
    return element("label", [element("div", [element("span", name), weight], "pair"), control]);
  }));
  fill("ranges", axes.map(({ name }, axis) => {
    const ends = [slider(`Least ${name}`, 100, 1, 0), slider(`Greatest ${name}`, 100, 1, 100)];
    ends.forEach((end) => (end.oninput = () => {
      setRange(axis, ends.map(({ value }) => Number(value) / 100));
      state.update("marks");
    }));
    const log = Object.assign(document.createElement("input"), { type: "checkbox" });
    log.setAttribute("aria-label", `Logarithmic ${name}`);
    log.onchange = () => {
      log.dataset.set = "true";
      state.logs[axis] = log.checked;
      state.update("marks");
    };
    const logSwitch = element("small", [element("label", [log, " log"])]);
    return element("div", [element("div", [element("span", name), logSwitch], "pair"), element("div", ends, "range"), element("small", "", "span")]);
  }));
}

/**
 * Lets each axis be logarithmic or not as the values suggest, until the reader has said.
 * @returns {void}
 */
export function followLogs() {
  byId("ranges").querySelectorAll("input[type=checkbox]").forEach((node, axis) => {
    const box = /** @type {HTMLInputElement} */ (node);
    if (!box.dataset.set) box.checked = state.logs[axis] = state.logs[axis] || state.scene.axes[axis].log;
    /** @type {HTMLElement} */ (box.closest("small")).hidden = !state.scene.frame[0][axis][1];
  });
}

/** @returns {void} */
export function drawKeys() {
  const { by, keys, total, totalKeys } = state.scene, search = input("key-search").value.trim().toLowerCase();
  byId("keys-section").hidden = by === null;
  byId("by").textContent = by;
  const found = keys.filter(({ name }) => name.toLowerCase().includes(search));
  const options = found.filter(({ name }, index) => index < LISTED_KEYS || name === state.key).map(({ name, rows }) => [`=${name}`, `${clipped(name, 22)}  (${grouped(rows)})`]);
  offer("key", [["all", `all  (${grouped(total)})`], ...options], state.key === null ? "all" : `=${state.key}`);
  byId("key").setAttribute("size", String(Math.max(2, Math.min(8, keys.length + 1))));
  const among = keys.length < totalKeys ? `the ${grouped(keys.length)} largest of ${grouped(totalKeys)}` : grouped(totalKeys);
  byId("keys-note").textContent = search ? `${grouped(found.length)} found among ${among} keys.` : `${found.length > LISTED_KEYS ? `Search ${among}` : among} keys, largest result first.`;
}

/** @returns {void} */
export function drawRanges() {
  const isFlat = input("view").value === "scatter";
  Object.entries({ x: isFlat, y: isFlat, multiples: hasManyKeys() }).forEach(([id, isShown]) => (/** @type {HTMLElement} */ (byId(id).parentElement).hidden = !isShown));
  input("clear").disabled = !isFiltered();
  [...byId("ranges").children].forEach((node, axis) => {
    const track = /** @type {HTMLElement} */ (node.querySelector(".range"));
    rangeShares(axis).forEach((share, end) => {
      /** @type {HTMLInputElement} */ (track.children[end]).value = String(100 * share);
      track.style.setProperty(end ? "--to" : "--from", `${100 * share}%`);
    });
    const ends = endsOf(state.result.filter((row) => isInRange(row, axis)), axis);
    /** @type {Element} */ (node.querySelector(".span")).textContent = [...new Set(ends)].join(" to ") || "no row";
  });
}

/** @returns {void} */
export function drawPickList() {
  byId("picks-section").hidden = !canPick();
  fill("picks", [...(hasManyKeys() ? [] : state.picks)].map(([row, pick]) => {
    const entry = button([element("span", String(pick), "badge"), element("span", row.name)], () => choose(row));
    return element("li", [Object.assign(entry, { onpointermove: () => pointAt(row), onpointerleave: () => pointAt(null) })]);
  }));
  const flags = `--pick ${Number(input("pick").value)}${state.weights.some((weight) => weight !== 1) ? ` --weights ${state.weights}` : ""}`;
  const [before, after] = state.result.length < wholeSize() ? ["Of the rows shown; ", " picks from all."] : ["As with ", "."];
  const note = [`The best compromise${hasManyKeys() ? " of each key" : ""}, then the rows most unlike it. ${before}`, element("code", flags), after];
  fill("picks-note", state.picks.size ? note : []);
}

/** @returns {void} */
export function listenToControls() {
  byId("controls").onchange = () => state.update("marks");
  byId("pick").oninput = () => state.update("picks");
  byId("key").onchange = () => showKey(input("key").value === "all" ? null : input("key").value.slice(1));
  byId("key-search").oninput = drawKeys;
  byId("key-search").onkeydown = (event) => {
    const search = input("key-search").value.trim().toLowerCase(), names = state.scene.keys.map(({ name }) => name);
    const found = names.find((name) => name.toLowerCase() === search) || names.find((name) => name.toLowerCase().includes(search));
    if (event.key === "Enter" && found) showKey(search ? found : null);
  };
  byId("clear").onclick = () => {
    state.ranges.fill(null);
    input("filter").value = "";
    state.update("marks");
  };
}
