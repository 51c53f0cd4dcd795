"use strict";
// Users' text reaches the page through textContent only.

const content = JSON.parse(document.getElementById("content").textContent);
const PAGE = 15;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// One notation for a whole column, so that it can be read downwards.
function formatter(column) {
  const numbers = column.filter((value) => typeof value === "number" && value !== 0);
  const tiny = numbers.some((value) => Math.abs(value) < 1e-3);
  const short = numbers.every((value) => Number(value.toPrecision(2)) === value);
  const whole = numbers.every(Number.isSafeInteger);
  return (value) => {
    if (typeof value !== "number" || value === 0 || whole) return String(value ?? "");
    if (!tiny && Math.abs(value) < 1e4) return short ? String(value) : value.toPrecision(4);
    return value.toExponential(short ? undefined : 3).replace("+", "");
  };
}

async function drawPlots() {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#566072" };
  const axis = {
    automargin: true, zeroline: false, gridcolor: "#edf0f4", showline: true, linecolor: "#cfd5de",
    ticks: "outside", ticklen: 4, tickcolor: "#cfd5de", exponentformat: "power",
  };
  // On a touch screen, a drag should scroll the page.
  const touch = matchMedia("(pointer: coarse)").matches;
  for (const node of document.querySelectorAll("[data-plot]")) {
    const { data, layout } = content.plots[node.dataset.plot];
    await Plotly.newPlot(node, data, {
      font, showlegend: false, hovermode: "closest", dragmode: touch ? false : "zoom",
      margin: { l: 52, r: 8, t: 6, b: 42 },
      hoverlabel: { bgcolor: "#1c2330", bordercolor: "#1c2330", align: "left", font: { ...font, color: "#fff" } },
      xaxis: { ...axis, ...layout.xaxis }, yaxis: { ...axis, ...layout.yaxis },
    }, { responsive: true, displayModeBar: false, doubleClick: "reset" });
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "yes";
}

function listTrials({ columns, rows }) {
  const table = document.querySelector("#trials table.trials");
  if (!table) return;
  const [search, outcome, range, previous, next] =
    ["search", "outcome", "range", "previous", "next"].map((id) => document.getElementById(id));
  const last = columns.length - 1;
  const used = [...columns.keys()].filter((i) => i < last || rows.some((row) => row[last]));
  const kinds = columns.map((_, i) =>
    i === last ? "reason" : rows.some((row) => typeof row[i] === "string") ? "" : "number");
  const formats = columns.map((_, i) => formatter(rows.map((row) => row[i])));
  let sorted = rows, shown = rows, first = 0;

  function show() {
    table.tBodies[0].replaceChildren(...shown.slice(first, first + PAGE).map((row) => {
      const line = element("tr", "", row[0] === content.winner ? "winner" : "");
      line.append(...used.map((i) => element("td", formats[i](row[i]), kinds[i])));
      line.cells[1].replaceChildren(element("span", row[1], `state ${row[1]}`));
      return line;
    }));
    const end = Math.min(first + PAGE, shown.length);
    range.textContent = shown.length
      ? `${first + 1}–${end} of ${shown.length.toLocaleString("en")}` : "No trial matches";
    previous.disabled = first === 0;
    next.disabled = end === shown.length;
  }

  function filter() {
    const words = search.value.trim().toLowerCase();
    shown = sorted.filter((row) => (!outcome.value || row[1] === outcome.value)
      && (!words || row.some((cell, i) => formats[i](cell).toLowerCase().includes(words))));
    first = 0;
    show();
  }

  function sort(heading, i) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) => typeof a === "number" && typeof b === "number"
      ? a - b : String(a).localeCompare(String(b));
    // Blanks come last either way.
    sorted = [...rows].sort(({ [i]: a }, { [i]: b }) =>
      a === null || b === null ? (a === null) - (b === null) : sign * order(a, b));
    filter();
  }

  table.tHead.rows[0].append(...used.map((i) => {
    const heading = element("th", "", kinds[i]);
    heading.append(element("button", columns[i]));
    heading.addEventListener("click", () => sort(heading, i));
    return heading;
  }));
  search.addEventListener("input", filter);
  outcome.addEventListener("change", filter);
  previous.addEventListener("click", () => { first -= PAGE; show(); });
  next.addEventListener("click", () => { first += PAGE; show(); });
  show();
}

document.getElementById("copy")?.addEventListener("click", async ({ target }) => {
  const config = document.getElementById("config");
  try {
    await navigator.clipboard.writeText(config.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(config);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => { target.textContent = "Copy"; }, 1500);
});

listTrials(content.trials);
drawPlots();
