// The chosen row and why it stands where it does, the groups, and the recent changes.

import { hasManyKeys, members } from "./chart.js";
import { button, byId, clipped, counted, element, fill, grouped } from "./dom.js";
import { leads, scaledCosts } from "./picks.js";
import { togglePin } from "./pins.js";
import { brief, choose, keyOf, oddsOf, pinOf, state, valueOf } from "./state.js";

/** @typedef {import("./state.js").Row} Row */

const NEAREST_WINNERS = 3;

/** @type {(row: Row) => Node[]} */
const explain = (row) => {
  const { axes, dimensions, goal, keys, rows } = state.scene;
  const rivals = rows.filter((other) => other.layer && other.key === row.key);
  const winners = rivals.filter((other) => leads(other, row, dimensions).length);
  const isThinned = row.key === null || rivals.length < keys[row.key].rows;
  if (row.probability !== undefined) {
    state.winners = winners.sort((a, b) => Number(b.probability) - Number(a.probability)).slice(0, NEAREST_WINNERS);
    const verdict = row.chance !== undefined ? `Its chance of being true and unbeaten is ${oddsOf(row)[0][1]}.` : goal === "likely" ? "It is not among the rows shown that reach the threshold." : "";
    const lead = winners.length ? "Of the rows shown that beat it, these are the likeliest:" : "No row shown beats it.";
    return [element("p", `${verdict} ${lead}`), element("ol", state.winners.map((winner) =>
      element("li", [button([clipped(winner.name, 100), element("small", `true with probability ${winner.probability}`)], () => choose(winner))])))];
  }
  if (!winners.length) {
    if (!row.layer) return [element("p", `No row shown beats it. ${isThinned ? "It may be among the rows thinned away, or be beaten by one." : "An equal row stands for it, or it is newer than this result."}`)];
    const own = (/** @type {number} */ axis) => row.costs[axis];
    const best = axes.filter((_, axis) => own(axis) !== null && rivals.every(({ costs }) => costs[axis] === null || Number(costs[axis]) >= Number(own(axis))));
    const strength = best.length ? ` None has a better ${best.map(({ name }) => name).join(" or ")}.` : "";
    return [element("p", `${row.layer === 1 && !(isThinned && ["band", "groups"].includes(goal)) ? "On the front: no row beats it." : "In the result."}${strength}`)];
  }

  const scaled = scaledCosts([row, ...winners], axes.map(() => 1));
  const distance = (/** @type {number} */ index) => Math.hypot(...axes.map((_, axis) => scaled[(index + 1) * axes.length + axis] - scaled[axis]));
  state.winners = winners.map((winner, index) => ({ winner, far: distance(index) })).sort((a, b) => a.far - b.far).slice(0, NEAREST_WINNERS).map(({ winner }) => winner);
  const reasons = state.winners.map((winner) => {
    const margins = leads(winner, row, dimensions).map((axis) => element("small", `${axes[axis].name} ${valueOf(winner, axis)}, against ${valueOf(row, axis)}`));
    return element("li", [button([clipped(winner.name, 100), ...margins], () => choose(winner))]);
  });
  // To join the front by one preference alone, it must pass the best there of all that beat it.
  const cost = (/** @type {Row} */ { costs }, /** @type {number} */ axis) => (costs[axis] === null ? Infinity : Number(costs[axis]));
  const ways = dimensions.flatMap(([axis]) => {
    const { name, stepped, bounded, better } = axes[axis], best = winners.reduce((a, b) => (cost(b, axis) < cost(a, axis) ? b : a));
    const isUnbeatable = bounded && cost(best, axis) === 0 || valueOf(best, axis).toLowerCase() === (better === "higher" ? "true" : "false");
    return isUnbeatable ? [] : [`${name} ${stepped ? "a class " : ""}better than ${valueOf(best, axis)}`];
  });
  const need = ways.length ? `To reach the front, it needs${isThinned ? " at least" : ""}${ways.length > 1 ? " one of" : ""}:` : "";
  const count = `${isThinned ? "at least " : ""}${counted(winners.length, "row")} of the result`;
  return [
    element("p", `${row.layer && goal === "layers" ? `In layer ${row.layer}: beaten` : row.layer && goal === "near" ? "Near the front, but beaten" : "Beaten"} by ${count}${winners.length > NEAREST_WINNERS ? ". The nearest" : ""}:`),
    element("ol", reasons),
    element("p", [need, ...ways.map((way) => element("small", way))]),
  ];
};

/** @returns {void} */
export function drawDetails() {
  const { chosen, scene } = state;
  const row = chosen || [...state.picks.keys()].find((pick) => !pick.key || state.key !== null) || state.result[0];
  const hint = chosen ? [] : [element("p", "Click a row to see it here. A grey one shows what beats it.", "note")];
  state.winners = [];
  byId("name").textContent = row ? clipped(row.name, 200) : "Row";
  Object.assign(byId("pin"), { hidden: !row, textContent: row && state.pins.includes(pinOf(row)) ? "Unpin" : "Pin", onclick: () => togglePin(row) });
  fill("why", [...(row ? explain(row) : []), ...hint]);
  if (!chosen) state.winners = [];
  const pairs = !row ? [] : [
    ["id", row.id],
    ...(scene.by === null || row.key === null ? [] : [[scene.by, keyOf(row)]]),
    ...scene.axes.map(({ name }, axis) => [name, valueOf(row, axis)]),
    ...oddsOf(row),
    ...row.cells.map((text, index) => [scene.columns[index], brief(text.trim())]),
  ];
  const isNew = (/** @type {string[]} */ [name, text], /** @type {number} */ index) => text && pairs.findIndex((pair) => pair[0] === name && (pair[1] === text || scene.fields.includes(name))) === index;
  fill("details", pairs.filter(isNew).flatMap(([name, text]) => [element("dt", name), element("dd", text)]));

  const groups = scene.groups.filter(({ key }) => state.key === null || key === state.key), marked = members().group;
  byId("groups-section").hidden = !groups.length;
  byId("groups-title").textContent = groups.some(({ chance }) => chance !== null) ? "Likeliest groups" : groups.some(({ score }) => score !== null) ? "Best groups" : "First groups";
  fill("groups", groups.map((group) => {
    const notes = [
      ...(group.score === null ? [] : [`beats ${grouped(group.score)}`]),
      ...(group.chance === null ? [] : [`chance ${Number(group.chance.toPrecision(4))}`]),
      ...group.aggregate.map((value, axis) => `${scene.axes[axis].name} ${value}`),
    ];
    const parts = [element("span", hasManyKeys() ? `${group.key}: ${group.name}` : group.name), element("small", notes.join(" · "))];
    return element("li", [button(parts, () => {
      state.group = group.name;
      state.update("chosen");
    }, group === marked ? "chosen" : "")]);
  }));
}

/** @returns {void} */
export function drawChanges() {
  const changes = state.scene.changes.filter(({ key }) => state.key === null || key === state.key);
  byId("changes-section").hidden = !changes.length;
  fill("changes", changes.map(({ at, key, kind, text }) => {
    const when = /^\d+$/.test(at) ? `after row ${grouped(Number(at))}` : at.replace("T", " ").replace(/(\.\d+)?Z$/, " UTC");
    return element("li", [text, element("small", hasManyKeys() ? `${key} · ${when}` : when)], kind);
  }));
}
