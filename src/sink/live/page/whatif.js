// Answers "what if": turns preferences off, reverses them or adds columns, and finds the front again.
// Only a finished job that has sent all its rows has a `whatIf`. Keep this file in step with `what_if.rs`.

import { byId, clipped, element, fill, offer } from "./dom.js";
import { namesOf, state } from "./state.js";

/**
 * @typedef {import("./state.js").Scene} Scene
 * @typedef {import("./state.js").Scale} Scale
 * @typedef {import("./state.js").Way} Way
 * A candidate is one of the job's preferences, or a column that can become one. `usual` is its way in the job.
 * @typedef {{name: string, term: string, words: string, usual: Way, ways: Way[], axis: import("./state.js").Axis,
 *   ranks: (number | null)[], at: (index: number) => number | null, cost: (index: number) => number | null,
 *   scales: (key: number) => [Scale, Scale | null]}} Candidate
 */

/**
 * The job's own preferences, and then the columns that can be added.
 * @returns {Candidate[]}
 */
export function candidates() {
  const { axes, frame, keyFrames, rows, whatIf } = state.sent;
  if (!whatIf) return [];
  const names = namesOf([...axes, ...whatIf.columns.map(({ axis }) => axis)]);
  /** @type {Candidate[]} */
  const own = whatIf.preferences.map(({ texts: [term, words], reversible, ranks }, place) => ({
    name: names[place], term, words, ranks, axis: axes[place],
    usual: !reversible ? "on" : axes[place].better === "higher" ? "max" : "min",
    ways: reversible ? ["min", "max", "off"] : ["on", "off"],
    at: (index) => rows[index].at[place],
    cost: (index) => rows[index].costs[place],
    scales: (key) => (keyFrames[key] || frame)[1][place],
  }));
  return own.concat(whatIf.columns.map(({ axis, term, at, ranks, scales }, place) => ({
    name: names[own.length + place], term, words: "min", ranks, axis, usual: "off", ways: ["min", "max", "off"],
    at: (index) => at[index],
    // A value that has a rank but no coordinate is infinite.
    cost: (index) => (at[index] !== null || ranks[index] === null ? at[index] : ranks[index] ? Number.MAX_VALUE : -Number.MAX_VALUE),
    scales: () => scales,
  })));
}

export const wayOf = (/** @type {Candidate} */ { name, usual }) => state.ways.get(name) || usual;

const activeCandidates = () => candidates().filter((candidate) => wayOf(candidate) !== "off");

const queryText = () => activeCandidates().map((one) => `${one.term} ${wayOf(one) === "on" ? one.words : wayOf(one)}`).join(", ");

/**
 * Whether each point is unbeaten among the points of its key. Less is better. A point can only be beaten by one
 * that sorts before it, so one pass is enough.
 * @type {(points: number[][], keys: (number | null)[]) => boolean[]}
 */
const unbeaten = (points, keys) => {
  const order = points.map((_, index) => index), width = points[0].length, isUnbeaten = points.map(() => false);
  const sums = points.map((point) => point.reduce((sum, rank) => sum + rank));
  /** @type {Map<number | null, number[]>} */
  const fronts = new Map();
  for (const index of order.sort((a, b) => sums[a] - sums[b])) {
    const front = fronts.get(keys[index]) || [], point = points[index];
    fronts.set(keys[index], front);
    isUnbeaten[index] = !front.some((other) => {
      for (let axis = 0; axis < width; axis++) if (points[other][axis] > point[axis]) return false;
      return sums[other] < sums[index];
    });
    if (isUnbeaten[index]) front.push(index);
  }
  return isUnbeaten;
};

/**
 * The scene that the job would have sent with the preferences that the reader has chosen.
 * @returns {Scene}
 */
export function sceneIf() {
  const { sent } = state, active = activeCandidates();
  if (!active.length || candidates().every((one) => wayOf(one) === one.usual)) return sent;
  // The ranks and costs of a column are those of `min`.
  const signs = active.map((one) => ([one.usual === "off" ? "min" : one.usual, "on"].includes(wayOf(one)) ? 1 : -1));
  const signed = (/** @type {number | null} */ value, /** @type {number} */ axis) => (value === null ? null : signs[axis] * value);
  const points = sent.rows.map((_, index) => active.map(({ ranks }, axis) => (ranks[index] === null ? sent.rows.length : Number(signed(ranks[index], axis)))));
  const isUnbeaten = unbeaten(points, sent.rows.map(({ key }) => key));

  const keys = sent.keys.map(({ name }, old) => ({ name, old, rows: 0 })), places = keys.map(() => 0);
  sent.rows.forEach(({ key }, index) => key !== null && isUnbeaten[index] && keys[key].rows++);
  keys.sort((a, b) => b.rows - a.rows).forEach(({ old }, place) => (places[old] = place));

  const added = active.filter(({ usual }) => usual === "off"), columns = added.map(({ axis }) => sent.columns.indexOf(axis.name));
  const rows = sent.rows.map((row, index) => ({
    ...row,
    key: row.key === null ? null : places[row.key],
    layer: Number(isUnbeaten[index]),
    at: active.map(({ at }) => at(index)),
    costs: active.map(({ cost }, axis) => signed(cost(index), axis)),
    values: row.values.concat(added.map(({ at }, place) => (row.cells[columns[place]] || (at(index) === null ? "" : String(at(index)))).trim())),
  }));
  /** @type {import("./state.js").Axis[]} */
  const axes = active.map((one) => ({
    ...one.axis,
    operand: added.includes(one) ? sent.fields.length + added.indexOf(one) : one.axis.operand,
    better: wayOf(one) === "on" ? one.axis.better : wayOf(one) === "max" ? "higher" : "lower",
  }));
  /** @type {(key: number) => import("./state.js").Frame} */
  const frameOf = (key) => {
    const turned = (/** @type {Scale} */ scale, /** @type {number} */ axis) => ({ ...scale, missing: Number(axes[axis].better !== "higher") });
    /** @type {[Scale, Scale | null][]} */
    const scales = active.map((one) => one.scales(key)).map(([linear, logarithmic], axis) => [turned(linear, axis), logarithmic && turned(logarithmic, axis)]);
    return [scales, scales];
  };
  return {
    ...sent, axes, keys,
    title: `what if: ${queryText()}`,
    fields: sent.fields.concat(added.map(({ axis }) => axis.name)),
    dimensions: axes.map((_, axis) => [axis]),
    weights: sent.weights.length ? active.map(({ axis }) => (sent.axes.includes(axis) ? sent.weights[sent.axes.indexOf(axis)] : 1)) : [],
    total: isUnbeaten.filter(Boolean).length,
    frame: frameOf(-1),
    keyFrames: sent.keyFrames.map((_, place) => frameOf(keys[place].old)),
    changes: [],
    rows: rows.sort((a, b) => b.layer - a.layer || Number(a.n) - Number(b.n)),
  };
}

/**
 * Draws a menu for each preference, and the command. `rethink` is called after the reader has changed a menu.
 * @type {(rethink: () => void) => void}
 */
export const drawWhatIf = (rethink) => {
  const { whatIf } = state.sent, all = candidates(), isListed = (/** @type {Candidate} */ one) => one.usual !== "off" || wayOf(one) !== "off";
  byId("what-if-section").hidden = !whatIf;
  if (!whatIf) return;
  const set = (/** @type {string} */ name, /** @type {string} */ way) => {
    state.ways.set(name, /** @type {Way} */ (way));
    rethink();
  };
  fill("preferences", all.filter(isListed).map((one) => {
    const menu = document.createElement("select"), isLast = wayOf(one) !== "off" && activeCandidates().length === 1;
    menu.append(...one.ways.map((way) => Object.assign(new Option(way === "on" ? clipped(one.words, 16) : way, way), { disabled: isLast && way === "off" })));
    menu.setAttribute("aria-label", `Preference for ${one.name}`);
    Object.assign(menu, { value: wayOf(one), tabIndex: 0, onchange: () => set(one.name, menu.value) });
    return element("label", [element("span", one.name), menu], wayOf(one) === "off" ? "pair off" : "pair");
  }));
  const others = all.filter((one) => !isListed(one)), adding = /** @type {HTMLSelectElement} */ (byId("add"));
  const options = others.flatMap(({ name }) => ["max", "min"].map((way) => [`${way} ${name}`, `${clipped(name, 40)} ${way}`]));
  offer("add", [["", "Add a preference…"], ...options], "");
  Object.assign(adding, { hidden: !others.length, onchange: () => set(adding.value.slice(4), adding.value.slice(0, 3)) });
  Object.assign(byId("undo"), { disabled: state.scene === state.sent, onclick: () => {
    state.ways.clear();
    rethink();
  } });
  const query = `-q '${queryText().replace(/'/g, "'\\''")}'`;
  byId("command-note").textContent = whatIf.command.before ? "This command gives the same front:" : "For the same front, run the job with:";
  byId("command").textContent = [whatIf.command.before, query, whatIf.command.after].filter(Boolean).join(" ");
};
