// The key picker, the weights, the ranges and the chart's menus.

import { hasManyKeys } from "./chart.js";
import { colourOptions } from "./colours.js";
import { button, byId, clipped, element, fill, grouped, input, offer } from "./dom.js";
import { canPick, choose, endsOf, isFiltered, isInRange, namesOf, pointAt, rangeShares, setRange, showKey, state, unitOf, valueAt, wholeSize } from "./state.js";

/** The most keys that are listed at once. */
const LISTED_KEYS = 200;

/** @type {(label: string, most: number, step: number, value: number) => HTMLInputElement} */
const slider = (label, most, step, value) => {
  const node = Object.assign(document.createElement("input"), { type: "range", min: "0", max: String(most), step: String(step), value: String(value) });
  node.setAttribute("aria-label", label);
  return node;
};

/**
 * Fills the chart's menus, and keeps what is chosen in them.
 * @returns {void}
 */
export function offerMenus() {
  const names = namesOf(state.scene.axes).map((name) => [name, clipped(name, 40)]), colours = colourOptions(), colour = input("colour").value;
  ["x", "y"].forEach((id) => offer(id, names, input(id).value));
  offer("colour", colours, colours.some(([value]) => value === colour) ? colour : "layer");
}

/**
 * The box in which one end of a range is typed.
 * @type {(label: string, axis: number, end: number) => HTMLInputElement}
 */
const endBox = (label, axis, end) => {
  const box = Object.assign(document.createElement("input"), { type: "number", step: "any", placeholder: end ? "to" : "from" });
  box.setAttribute("aria-label", label);
  box.oninput = () => {
    const ends = [...(state.ranges[axis] || [-Infinity, Infinity])], { size } = unitOf(axis) || { size: 1 };
    ends[end] = box.value === "" ? (end ? Infinity : -Infinity) : size === 1 ? box.valueAsNumber : Number((box.valueAsNumber * size).toPrecision(15));
    setRange(axis, ends);
    state.update("marks");
  };
  return box;
};

/**
 * Makes the sliders and the boxes of each preference.
 * @returns {void}
 */
export function makeControls() {
  const { axes } = state.scene;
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
    ends.forEach((control, end) => (control.oninput = () => {
      const range = [...(state.ranges[axis] || [-Infinity, Infinity])];
      range[end] = valueAt(axis, Number(control.value) / 100, end);
      setRange(axis, range.sort((a, b) => a - b));
      state.update("marks");
    }));
    const boxes = element("div", [endBox(`${name} from`, axis, 0), endBox(`${name} to`, axis, 1), element("small", "")], "ends");
    const log = Object.assign(document.createElement("input"), { type: "checkbox" });
    log.setAttribute("aria-label", `Logarithmic ${name}`);
    log.onchange = () => {
      state.chosenLogs.set(namesOf(axes)[axis], log.checked);
      state.logs[axis] = log.checked;
      state.update("marks");
    };
    const logSwitch = element("small", [element("label", [log, " log"])]);
    return element("div", [element("div", [element("span", name), logSwitch], "pair"), element("div", ends, "range"), boxes, element("small", "", "span")]);
  }));
}

/**
 * Lets each axis be logarithmic or not as the values suggest, until the reader has said.
 * @returns {void}
 */
export function followLogs() {
  byId("ranges").querySelectorAll("input[type=checkbox]").forEach((node, axis) => {
    const box = /** @type {HTMLInputElement} */ (node);
    const chosen = state.chosenLogs.get(namesOf(state.scene.axes)[axis]);
    box.checked = state.logs[axis] = chosen === undefined ? state.logs[axis] || state.scene.axes[axis].log : chosen;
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
    const boxes = /** @type {HTMLElement} */ (node.querySelector(".ends")), unit = unitOf(axis);
    boxes.hidden = !unit;
    boxes.children[2].textContent = unit && unit.name;
    (state.ranges[axis] || [-Infinity, Infinity]).forEach((value, end) => {
      const box = /** @type {HTMLInputElement} */ (boxes.children[end]), amount = unit && Number.isFinite(value) ? Number((value / unit.size).toPrecision(15)) : NaN;
      // What is being typed, such as `1.0`, stays as it is.
      if (!Object.is(box.valueAsNumber, amount)) box.value = Number.isNaN(amount) ? "" : String(amount);
    });
    const ends = endsOf(state.result.filter((row) => isInRange(row, axis)), axis);
    /** @type {Element} */ (node.querySelector(".span")).textContent = [...new Set(ends)].join(" to ") || "no row";
  });
}

/** @returns {void} */
export function drawPickList() {
  byId("picks-section").hidden = /** @type {HTMLElement} */ (byId("rank").parentElement).hidden = !canPick();
  fill("picks", [...(hasManyKeys() ? [] : state.picks)].map(([row, pick]) => {
    const entry = button([element("span", String(pick), "badge"), element("span", row.name)], () => choose(row));
    return element("li", [Object.assign(entry, { onpointermove: () => pointAt(row), onpointerleave: () => pointAt(null) })]);
  }));
  const flags = `--pick ${Number(input("pick").value)}${state.weights.some((weight) => weight !== 1) ? ` --weights ${state.weights}` : ""}`;
  const among = isFiltered() ? "Of the rows that pass the ranges and the filter; " : state.result.length < wholeSize() && "Of the rows shown; ";
  const [before, after] = among ? [among, " picks from all."] : ["As with ", "."];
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
