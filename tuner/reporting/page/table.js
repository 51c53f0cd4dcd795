"use strict";
// The table of trials, with its filter, order and page in the address.

const PAGE = 15;

// One notation for a whole column, with enough digits to tell its values apart.
function formatter(column) {
  const numbers = column.filter((value) => typeof value === "number" && value !== 0);
  const tiny = numbers.some((value) => Math.abs(value) < 1e-3);
  const short = numbers.every((value) => Number(value.toPrecision(2)) === value);
  const whole = numbers.every(Number.isSafeInteger);
  const sorted = Float64Array.from(new Set(numbers)).sort();
  const [low, high] = [0.25, 0.75].map((share) => sorted[Math.floor(share * sorted.length)]);
  const needed = high > low ? Math.ceil(Math.log10(Math.max(-low, high) / (high - low))) + 2 : 0;
  const digits = Math.min(12, Math.max(4, needed));
  return (value) => {
    if (typeof value !== "number" || value === 0 || whole) return String(value ?? "");
    if (!tiny && Math.abs(value) < 1e4) return short ? String(value) : value.toPrecision(digits);
    return value.toExponential(short ? undefined : digits - 1).replace("+", "");
  };
}

// A number matches if it rounds to the text, in whichever notation that is written.
function roundsTo(value, text) {
  if (typeof value !== "number" || !/^-?[\d.]+(e[+-]?\d+)?$/.test(text)) return false;
  if (!/[.e]/.test(text) || Number(text) === 0) return value === Number(text);
  const digits = text.replace(/e.*|[-.]/g, "").replace(/^0+/, "").length;
  return Number(value.toPrecision(Math.min(Math.max(digits, 1), 21))) === Number(text);
}

class TrialTable {
  // `decorate` may add to a row's element. `subsets` maps further outcomes to tests of a row.
  constructor({ decorate = () => {}, subsets = {} } = {}) {
    this.node = document.querySelector("#trials table.trials");
    this.decorate = decorate;
    this.subsets = { front: (row) => this.front.has(row[0]), ...subsets };
    for (const id of ["search", "outcome", "range", "previous", "next"]) {
      this[id] = document.getElementById(id);
    }
    const turn = (by) => view.set({ page: this.page + by > 1 ? this.page + by : "" });
    this.search.addEventListener("input", () =>
      view.set({ filter: this.search.value, page: "" }, { step: !view.get("filter") }));
    this.outcome.addEventListener("change", () => view.set({ outcome: this.outcome.value, page: "" }));
    this.previous.addEventListener("click", () => turn(-1));
    this.next.addEventListener("click", () => turn(1));
    view.listeners.push(() => this.content && this.show());
  }

  // `content.rows` come best first.
  update(content) {
    const { columns, rows } = this.content = content, last = columns.length - 1;
    this.front = new Set(content.front);
    this.used = [...columns.keys()].filter((i) => i < last || rows.some((row) => row[last]));
    this.kinds = columns.map((_, i) =>
      i === last ? "reason" : rows.some((row) => typeof row[i] === "string") ? "" : "number");
    this.formats = columns.map((_, i) => formatter(rows.map((row) => row[i])));
    const titles = JSON.stringify(this.used.map((i) => [columns[i], this.kinds[i]]));
    if (titles !== this.titles) {
      this.node.tHead.rows[0].replaceChildren(...this.used.map((i) => this.heading(i)));
    }
    this.titles = titles;
    this.show();
  }

  heading(i) {
    const heading = element("th", "", this.kinds[i]), name = this.content.columns[i];
    heading.append(element("button", name));
    heading.addEventListener("click", () =>
      view.set({ sort: name, down: heading.ariaSort === "ascending" ? "1" : "", page: "" }));
    return heading;
  }

  // Each word must match: as `name=value`, `name<value` or `name>value`, or else in any cell.
  test(word) {
    const { columns } = this.content;
    const [, name, sign, text] = word.match(/^(.+?)(<=|>=|[=<>])(.+)$/) ?? [];
    const at = columns.findLastIndex((title) => title.toLowerCase().replace(" (search)", "") === name);
    const shown = (row, i) => this.formats[i](row[i]).toLowerCase();
    if (at < 0) {
      return (row) => row.some((cell, i) => roundsTo(cell, word) || shown(row, i).includes(word));
    }
    return (row) => (sign.includes("=") && (roundsTo(row[at], text) || shown(row, at) === text))
      || (typeof row[at] === "number" && (row[at] - Number(text)) * { "<": -1, ">": 1 }[sign[0]] > 0);
  }

  matching() {
    const outcome = view.get("outcome");
    const words = view.get("filter").toLowerCase().replace(/\s*([=<>]+)\s*/g, "$1").split(/,?\s+/);
    const tests = words.filter(Boolean).map((word) => this.test(word));
    if (outcome) tests.push(this.subsets[outcome] ?? ((row) => row[1] === outcome));
    return this.content.rows.filter((row) => tests.every((test) => test(row)));
  }

  show() {
    if (this.search.value !== view.get("filter")) this.search.value = view.get("filter");
    this.outcome.value = view.get("outcome");
    const shown = this.shown = this.matching();
    const by = this.content.columns.indexOf(view.get("sort")), sign = view.get("down") ? -1 : 1;
    const order = (a, b) => typeof a === "number" && typeof b === "number"
      ? a - b : String(a).localeCompare(String(b));
    if (by >= 0) { // Blanks come last either way.
      shown.sort(({ [by]: a }, { [by]: b }) =>
        a === null || b === null ? (a === null) - (b === null) : sign * order(a, b));
    }
    this.used.forEach((i, at) => {
      this.node.tHead.rows[0].cells[at].ariaSort = i !== by ? null : sign > 0 ? "ascending" : "descending";
    });
    this.page = Math.max(1, Math.min(parseInt(view.get("page")) || 1, Math.ceil(shown.length / PAGE)));
    const first = (this.page - 1) * PAGE, end = Math.min(first + PAGE, shown.length);
    const focused = this.node.tBodies[0].contains(document.activeElement) && document.activeElement.id;
    this.node.tBodies[0].replaceChildren(...shown.slice(first, end).map((row) => this.line(row)));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    const range = shown.length
      ? `${first + 1}–${end} of ${shown.length.toLocaleString("en")}` : "No trial matches";
    if (this.range.textContent !== range) this.range.textContent = range;
    this.previous.disabled = first === 0;
    this.next.disabled = end === shown.length;
  }

  line(row) {
    const line = element("tr", "", row[0] === this.content.winner ? "winner" : "");
    line.append(...this.used.map((i) => element("td", this.formats[i](row[i]), this.kinds[i])));
    line.cells[1].replaceChildren(element("span", row[1], `state ${row[1]}`));
    if (this.front.has(row[0])) {
      line.className = "winner";
      line.cells[1].append(element("span", "front", "badge"));
    }
    this.decorate(line, row);
    return line;
  }
}
