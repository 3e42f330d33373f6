// What the job has sent, what the reader has chosen, and the rows that follow from both.

import { clipped, input } from "./dom.js";
import { pickFrom, rankByWeights } from "./picks.js";

/**
 * @typedef {{name: string, operand: number, better: "lower" | "higher" | {near: number[]}, classes: string[] | null,
 *   stepped: boolean, bounded: boolean, time: boolean, scaled: boolean, log: boolean}} Axis
 * @typedef {{low: number, high: number, knee: number | null, ticks: [number, string][], missing: number}} Scale
 * @typedef {[Scale, Scale | null][][]} Frame
 * @typedef {{id: string, name: string, n: string, key: number | null, layer: number, spare: number, at: (number | null)[],
 *   costs: (number | null)[], values: string[], cells: string[], probability?: number, chance?: number, words?: string}} Row
 * @typedef {{name: string, members: string[], key: string, score: number | null, chance: number | null, aggregate: string[]}} Group
 * @typedef {{title: string, curve?: string | null, by: string | null, goal: string, fields: string[], columns: string[], axes: Axis[], dimensions: number[][],
 *   total: number, totalKeys: number, keys: {name: string, rows: number}[], frame: Frame, keyFrames: Frame[], pick: number | null,
 *   weights: number[], groups: Group[], counts: [string, string][], changes: {at: string, key: string, kind: string, text: string}[],
 *   entities: boolean, whatIf: WhatIf | null, rows: Row[]}} Scene
 * @typedef {{command: {before: string, after: string}, preferences: {texts: string[], reversible: boolean, ranks: (number | null)[]}[],
 *   columns: {axis: Axis, term: string, at: (number | null)[], ranks: (number | null)[], scales: [Scale, Scale | null]}[]}} WhatIf
 * How a preference is used. "on" is for one that is neither a bare `min` nor a bare `max`.
 * @typedef {"min" | "max" | "on" | "off"} Way
 * @typedef {"rows" | "picks" | "marks" | "chosen" | "pointed" | "table" | "pins"} Stage
 */

export const MOST_PINS = 3;

export const state = {
  /** The scene that the job has sent, and the one on show. They differ once the reader has changed a preference. */
  sent: /** @type {Scene} */ ({}),
  scene: /** @type {Scene} */ ({}),
  /** The ways that the reader has chosen, by the preference's name. */
  ways: /** @type {Map<string, Way>} */ (new Map()),
  /** The pinned rows, as `pinOf` names them. */
  pins: /** @type {string[]} */ ([]),
  /** The name of the key on show, or null for all. */
  key: /** @type {string | null} */ (null),
  /** Whether each axis is logarithmic, and what the reader has said about that, by the axis's name. */
  logs: /** @type {boolean[]} */ ([]),
  chosenLogs: /** @type {Map<string, boolean>} */ (new Map()),
  weights: /** @type {number[]} */ ([]),
  /** For each axis, the values that are let through. */
  ranges: /** @type {(number[] | null)[]} */ ([]),
  chosen: /** @type {Row | null} */ (null),
  pointed: /** @type {Row | null} */ (null),
  /** The name of the chosen group. */
  group: "",
  /** The key's position, or -1. */
  keyIndex: -1,
  /** The rows of the key, in the result and outside it, and those of both that pass the ranges and the filter. */
  result: /** @type {Row[]} */ ([]),
  others: /** @type {Row[]} */ ([]),
  passing: /** @type {Set<Row>} */ (new Set()),
  picks: /** @type {Map<Row, number>} */ (new Map()),
  /** The ranks by the weights, if the reader wants them. */
  ranks: /** @type {Map<Row, number>} */ (new Map()),
  /** The nearest rows that beat the chosen one. */
  winners: /** @type {Row[]} */ ([]),
  /** Draws again what depends on a stage. */
  update: /** @type {(stage: Stage) => void} */ (() => undefined),
};

export const keyOf = (/** @type {Row} */ row) => (row.key === null ? "" : state.scene.keys[row.key].name);
export const isPareto = () => state.scene.dimensions.every((axes) => axes.length === 1);
export const canPick = () => isPareto() && ["skyline", "layers"].includes(state.scene.goal);
export const isFiltered = () => state.ranges.some(Boolean) || input("filter").value.trim() !== "";

/** A name for each axis. Where two axes have the same one, the later is numbered. */
export const namesOf = (/** @type {Axis[]} */ axes) => axes.map(({ name }, axis) => {
  const earlier = axes.slice(0, axis).filter((other) => other.name === name).length;
  return earlier ? `${name} (${earlier + 1})` : name;
});

export const usualWeight = (/** @type {number} */ axis) => (state.scene.weights.length ? state.scene.weights[axis] : 1);

/** How the page's menus and boxes start, by id. */
export const usualMenus = () => {
  const { axes, goal, pick } = state.scene, names = namesOf(axes);
  const colour = axes.length > 2 && goal === "skyline" ? `along.${names[0]}` : "layer";
  return { view: axes.length === 2 ? "scatter" : "parallel", x: names[0], y: names[1] || names[0], colour, pick: String(pick || 3), filter: "" };
};

/** A text that names a row in every scene of its job. An entity's row number changes, so its id is used. */
export const pinOf = (/** @type {Row} */ row) => `${state.scene.entities ? row.id : row.n}${state.scene.by === null ? "" : `.${keyOf(row)}`}`;
export const rowOfPin = (/** @type {string} */ pin) => state.scene.rows.find((row) => pin.startsWith(state.scene.entities ? row.id : row.n) && pinOf(row) === pin) || null;
export const pinnedRows = () => state.pins.flatMap((pin) => rowOfPin(pin) || []);

/**
 * The unit in which amounts on an axis are typed and shown, with its size in the axis's coordinates. Sizes and
 * durations take it from a whole value, such as `8 GB`. There is none for times and classes.
 * @type {(axis: number) => {name: string, size: number} | null}
 */
export const unitOf = (axis) => {
  const { classes, operand, scaled, time } = state.scene.axes[axis];
  if (classes || time) return null;
  for (const { at, values } of state.scene.rows.slice(0, scaled ? undefined : 1)) {
    const [, count, name] = /^([\d.]+) ?([a-zµμ]+)$/i.exec(values[operand] || "") || [];
    const size = Number((Number(at[axis]) / Number(count)).toPrecision(14));
    if (name && (scaled ? /^[1-9]\d*$/.test(count) : size === 1)) return { name, size };
  }
  return scaled ? null : { name: "", size: 1 };
};

/** The size of the whole result of the key on show. */
export const wholeSize = () => (state.key === null ? state.scene.total : state.keyIndex < 0 ? 0 : state.scene.keys[state.keyIndex].rows);

/** A cell for the eye: without a long tail of decimals. */
export const brief = (/** @type {string} */ text) => {
  if (!/^-?\d+\.\d{7,}(e[-+]?\d+)?$/.test(text)) return text;
  return String(Math.abs(Number(text)) < 1e4 ? Number(Number(text).toPrecision(6)) : Number(Number(text).toFixed(2)));
};

/** For an uncertain row, its chance if it is in the result, and its own probability. */
export const oddsOf = (/** @type {Row} */ { chance, probability }) =>
  Object.entries({ chance, "own probability": probability }).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(Number(value.toPrecision(4)))]]));

export const thousands = (/** @type {string} */ text) => text.replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** @type {(row: Row, axis: number) => string} */
export const valueOf = (row, axis) => {
  const { operand, time } = state.scene.axes[axis], text = row.values[operand] || "", at = row.at[axis];
  const isEpoch = time && at !== null && Number(text) >= 8e8 && at < 4e9 && at >= 8e8;
  return isEpoch ? new Date(at * 1000).toISOString().replace(".000", "") : (Number(text) === at && state.scene.frame[1][axis][0].high >= 1e4 ? thousands(brief(text)) : brief(text)) || "–";
};

/**
 * The least and the greatest value of some rows, unless none has one.
 * @type {(rows: Row[], axis: number) => string[]}
 */
export const endsOf = (rows, axis) => {
  const known = rows.filter((row) => row.at[axis] !== null), { classes } = state.scene.axes[axis];
  const end = (/** @type {number} */ sign) => known.reduce((a, b) => (sign * (Number(b.at[axis]) - Number(a.at[axis])) < 0 ? b : a));
  return known.length ? [1, -1].map((sign) => clipped(classes ? classes[Number(end(sign).at[axis])] : valueOf(end(sign), axis), 30)) : [];
};

/** @type {(axis: number) => Scale} */
export const scaleOf = (axis) => {
  const frame = state.scene.keyFrames[state.keyIndex] || state.scene.frame;
  const [linear, logarithmic] = frame[Number(input("others").checked)][axis];
  return (state.logs[axis] && logarithmic) || linear;
};

/** @type {(scale: Scale, value: number | null) => number} */
export const shareOf = ({ low, high, knee, missing }, value) => (value === null ? missing : ((knee ? Math.asinh(value / knee) : value) - low) / (high - low));

/**
 * The value at a share of an axis, as the lower (0) or the upper (1) `end` of a range. It is rounded to a thousandth
 * of the axis or finer. At its own end of the axis, the range stays open.
 * @type {(axis: number, share: number, end: number) => number}
 */
export const valueAt = (axis, share, end) => {
  if (end ? share >= 1 : share <= 0) return end ? Infinity : -Infinity;
  const { low, high, knee } = scaleOf(axis);
  const value = (/** @type {number} */ at) => (knee ? knee * Math.sinh(low + at * (high - low)) : low + at * (high - low));
  const step = 10 ** Math.floor(Math.log10(value(share + 0.001) - value(share)));
  return step > 0 ? Number((Math.round(value(share) / step) * step).toPrecision(15)) : value(share);
};

/** @type {(axis: number, ends: number[]) => void} */
export const setRange = (axis, ends) => {
  state.ranges[axis] = ends.some(Number.isFinite) ? ends : null;
};

/** The shares of an axis at which its range ends. */
export const rangeShares = (/** @type {number} */ axis) =>
  (state.ranges[axis] || [-Infinity, Infinity]).map((end) => Math.min(1, Math.max(0, shareOf(scaleOf(axis), end))));

/** @type {(row: Row, axis: number) => boolean} */
export const isInRange = (row, axis) => {
  const range = state.ranges[axis], at = row.at[axis];
  if (!range) return true;
  const value = at !== null ? at : state.scene.axes[axis].better === "higher" ? -Infinity : Infinity;
  return value >= range[0] && value <= range[1];
};

/** @type {(row: Row | null) => void} */
export const choose = (row) => {
  state.chosen = row;
  state.update("chosen");
};

/** @type {(row: Row | null) => void} */
export const pointAt = (row) => {
  if (row === state.pointed) return;
  state.pointed = row;
  state.update("pointed");
};

/** @type {(name: string | null) => void} */
export const showKey = (name) => {
  Object.assign(state, { key: name, chosen: null, pointed: null });
  state.update("rows");
};

/** @returns {void} */
export function selectRows() {
  state.keyIndex = state.scene.keys.findIndex(({ name }) => name === state.key);
  const rows = state.scene.rows.filter((row) => state.key === null || row.key === state.keyIndex);
  state.result = rows.filter((row) => row.layer);
  state.others = rows.filter((row) => !row.layer);
}

/** @returns {void} */
export function filterRows() {
  const words = input("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (/** @type {Row} */ row) => row.words || (row.words = [row.id, row.name, keyOf(row), ...row.values, ...row.cells].join("\n").toLowerCase());
  const passes = (/** @type {Row} */ row) => state.ranges.every((_, axis) => isInRange(row, axis)) && words.every((word) => text(row).includes(word));
  state.passing = new Set(state.result.concat(state.others).filter(passes));
}

/** @returns {void} */
export function pickRows() {
  /** @type {Map<number | null, Row[]>} */
  const fronts = new Map();
  for (const row of canPick() ? state.result : []) {
    const front = fronts.get(row.key) || [];
    if (row.layer === 1 && state.passing.has(row)) front.push(row);
    fronts.set(row.key, front);
  }
  Object.assign(state, { picks: new Map(), ranks: new Map() });
  for (const front of fronts.values()) {
    if (input("rank").checked) rankByWeights(front, state.weights).forEach((row, index) => state.ranks.set(row, index + 1));
    pickFrom(front, state.weights, Number(input("pick").value)).forEach((row, index) => state.picks.set(row, index + 1));
  }
}
