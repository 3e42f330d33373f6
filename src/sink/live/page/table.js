// The table of the rows that pass the ranges and the filter, and the same as CSV.

import { button, byId, element, fill, grouped, input } from "./dom.js";
import { brief, choose, keyOf, pointAt, state, valueOf } from "./state.js";

/**
 * @typedef {import("./state.js").Row} Row
 * @typedef {{name: string, kind: string, text: (row: Row) => string, shown?: (row: Row) => string, order?: (row: Row) => number | null}} Column
 */

const PAGE_ROWS = 25;

const table = { sort: "", descending: false, first: 0, rows: /** @type {Row[]} */ ([]) };

/** @returns {Column[]} */
function tableColumns() {
  const { axes, by, columns, fields, goal } = state.scene;
  /** @type {Column[]} */
  const own = [];
  if (state.picks.size) own.push({ name: "pick", kind: "pick", text: (row) => String(state.picks.get(row) || "") });
  if (state.ranks.size) own.push({ name: "rank", kind: "number", text: (row) => String(state.ranks.get(row) || "") });
  own.push({ name: "id", kind: "", text: (row) => row.id, shown: (row) => row.name });
  if (by !== null) own.push({ name: by, kind: "", text: keyOf });
  if (goal === "layers") own.push({ name: "layer", kind: "number", text: (row) => String(row.layer || "") });
  if (goal === "near") own.push({ name: "skyline", kind: "", text: (row) => String(row.layer === 1) });
  if (goal === "likely") own.push({ name: "chance", kind: "number", text: (row) => String(row.chance || "") });
  fields.forEach((name, operand) => {
    const axis = axes.findIndex((other) => other.operand === operand), text = (/** @type {Row} */ row) => row.values[operand] || "";
    if (axis >= 0) own.push({ name, kind: axes[axis].classes ? "" : "number", text, shown: (row) => valueOf(row, axis), order: (row) => row.at[axis] });
    else if (!columns.includes(name)) own.push({ name, kind: "extra", text });
  });
  const isRepeated = (/** @type {Column} */ column) =>
    own.some((other) => other.name === column.name && state.result.slice(0, 100).every((row) => [column.text(row).trim(), "(none)"].includes(other.text(row))));
  /** @type {Column[]} */
  const extras = columns.map((name, index) => ({ name, kind: "extra", text: (row) => row.cells[index] || "" }));
  const renamed = (/** @type {Column} */ column) => (own.some(({ name }) => name === column.name) ? { ...column, name: `row.${column.name}` } : column);
  return own.concat(extras.filter((column) => !isRepeated(column)).map(renamed));
}

/**
 * Sorts numbers as numbers, with what is missing last. Until a column is chosen, the ranks give the order, or else the picks lead.
 * @type {(rows: Row[], column: Column | undefined) => Row[]}
 */
const sortedRows = (rows, column) => {
  if (!column) {
    const place = (/** @type {Row} */ row) => ((state.ranks.size ? state.ranks : state.picks).get(row) || 1e5) + 1e6 * (row.key === null || !row.layer ? 1e6 : row.key);
    return rows.map((row) => ({ row, at: place(row) })).sort((a, b) => a.at - b.at).map(({ row }) => row);
  }
  const { text, shown = text } = column, { compare } = new Intl.Collator("en", { numeric: true });
  const isNumeric = rows.every((row) => !Number.isNaN(Number(shown(row))));
  const order = column.order || ((/** @type {Row} */ row) => (shown(row) === "" ? null : isNumeric ? Number(shown(row)) : shown(row)));
  const keyed = rows.map((row) => ({ row, by: order(row) })), sign = table.descending ? -1 : 1;
  keyed.sort(({ by: a }, { by: b }) =>
    a === null || b === null ? Number(a === null) - Number(b === null) : sign * (typeof a === "string" ? compare(a, String(b)) : a - Number(b)));
  return keyed.map(({ row }) => row);
};

/** @returns {void} */
export function listRows() {
  const rows = state.result.concat(input("list-others").checked ? state.others : []).filter((row) => state.passing.has(row));
  table.rows = sortedRows(rows, tableColumns().find(({ name }) => name === table.sort));
}

/** @returns {void} */
export function turnToChosen() {
  const index = table.rows.findIndex((row) => row === state.chosen);
  if (index >= 0) table.first = index - (index % PAGE_ROWS);
}

/** @returns {void} */
export function drawTable() {
  if (table.first >= table.rows.length) table.first = 0;
  const columns = tableColumns(), rows = table.rows.slice(table.first, table.first + PAGE_ROWS);
  fill("head", [element("tr", columns.map(({ name, kind }) => {
    const cell = element("th", [button(name, () => {
      Object.assign(table, { sort: name, descending: table.sort === name && !table.descending, first: 0 });
      state.update("table");
    })], kind);
    if (table.sort === name) cell.setAttribute("aria-sort", table.descending ? "descending" : "ascending");
    return cell;
  }))]);
  fill("rows", rows.map((row, index) => {
    const cells = columns.map(({ kind, text, shown }) => {
      const content = shown ? shown(row) : brief(text(row));
      return element("td", kind === "pick" && content ? [element("span", content, "badge")] : content, kind);
    });
    const point = () => pointAt(row), leave = () => pointAt(null);
    const line = element("tr", cells, row === state.chosen ? "chosen" : row.layer ? "" : "other");
    return Object.assign(line, { tabIndex: index ? -1 : 0, onpointerdown: () => choose(row), onpointermove: point, onpointerleave: leave, onfocus: point, onblur: leave });
  }));
  const count = grouped(table.rows.length);
  byId("rows-note").textContent = rows.length < table.rows.length ? `${grouped(table.first + 1)}–${grouped(table.first + rows.length)} of ${count} rows` : `${count} ${rows.length === 1 ? "row" : "rows"}`;
  input("previous").disabled = table.first === 0;
  input("next").disabled = table.first + PAGE_ROWS >= table.rows.length;
}

/** Puts an apostrophe before what a spreadsheet would run, as `--to csv` does. A number or a lone sign runs nothing. */
const defused = (/** @type {string} */ cell) => {
  const start = cell.replace(/^[ \n]+/, "");
  return /^[=@\t\r]/.test(start) || (/^[-+]/.test(start) && !/^[-+]((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?\s*)?$/i.test(start)) ? `'${cell}` : cell;
};

/** @returns {void} */
function download() {
  const columns = tableColumns();
  const line = (/** @type {string[]} */ cells) => `${cells.map(defused).map((cell) => (/[",\r\n]/.test(cell) ? `"${cell.replace(/"/g, '""')}"` : cell))}\n`;
  const lines = [columns.map(({ name }) => name), ...table.rows.map((row) => columns.map(({ text }) => text(row)))].map(line);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "skystream.csv" }).click();
  URL.revokeObjectURL(href);
}

/** @returns {void} */
export function listenToTable() {
  byId("download").onclick = download;
  Object.entries({ previous: -PAGE_ROWS, next: PAGE_ROWS }).forEach(([id, step]) => (byId(id).onclick = () => {
    table.first += step;
    drawTable();
  }));
  byId("filter").oninput = () => {
    table.first = 0;
    state.update("marks");
  };
  byId("rank").onchange = () => {
    Object.assign(table, { sort: "", first: 0 });
    state.update("picks");
  };
  byId("list-others").onchange = () => state.update("table");
  byId("rows").onkeydown = (event) => {
    const lines = /** @type {HTMLElement[]} */ ([...byId("rows").children]), index = lines.findIndex((line) => line === event.target);
    const next = lines[index + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] || NaN)];
    if (next) next.focus();
    else if (event.key === "Enter" || event.key === " ") choose(table.rows[table.first + index]);
    else return;
    event.preventDefault();
  };
}
