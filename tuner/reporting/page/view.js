"use strict";
// What the saved report and the live app share: the view in the address, and drawing a chart.
// Users' text reaches the page through textContent only.

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// The filter, order, selection and zoom. A saved file has only the part of its address after "#".
const view = {
  part: document.body.dataset.live ? "search" : "hash",
  listeners: [],
  all() { return new URLSearchParams(location[this.part].slice(1)); },
  get(name) { return this.all().get(name) ?? ""; },
  // `step` makes the change one that Back undoes.
  set(changes, { step = true } = {}) {
    const values = this.all(), address = new URL(location);
    for (const [name, value] of Object.entries(changes)) {
      if (value) values.set(name, value); else values.delete(name);
    }
    address[this.part] = values.toString().replaceAll("%2C", ",");
    if (address.href === location.href) return;
    history[step ? "pushState" : "replaceState"](null, "", address);
    this.notify();
  },
  notify() { for (const listener of this.listeners) listener(); },
};
addEventListener("popstate", () => view.notify());

// plotly.js reads some HTML tags in labels, and formulas between dollars.
function plotText(text) {
  return String(text).replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function drawPlot(node, { data, layout }, dragmode = "zoom") {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#566072" };
  const axes = {};
  for (const name of ["xaxis", "yaxis"]) {
    const zoom = view.get(`${name[0]}.${node.dataset.key}`).split(",").map(Number);
    const zoomed = zoom.length === 2 && zoom.every(Number.isFinite);
    axes[name] = {
      automargin: true, zeroline: false, gridcolor: "#edf0f4", showline: true, linecolor: "#cfd5de",
      ticks: "outside", ticklen: 4, tickcolor: "#cfd5de", exponentformat: "power",
      ...structuredClone(layout[name]), ...(zoomed && { range: zoom, autorange: false }),
    };
  }
  // On a touch screen, a drag should scroll the page.
  const scrolls = dragmode === "zoom" && matchMedia("(pointer: coarse)").matches;
  const isNew = !node.data;
  const drawn = Plotly.react(node, data, {
    font, showlegend: false, hovermode: "closest", dragmode: !scrolls && dragmode,
    margin: { l: 52, r: 8, t: 6, b: 42 },
    hoverlabel: { bgcolor: "#1c2330", bordercolor: "#1c2330", align: "left", font: { ...font, color: "#fff" } },
    ...layout, ...axes,
  }, { responsive: true, displayModeBar: false, doubleClick: false, showTips: false });
  if (isNew) keepZoom(node);
  return drawn;
}

function keepZoom(node) {
  const [x, y] = ["x", "y"].map((axis) => `${axis}.${node.dataset.key}`);
  node.on("plotly_relayout", (change) => {
    const ranges = [[x, "xaxis"], [y, "yaxis"]]
      .filter(([, axis]) => Object.keys(change).some((key) => key.startsWith(`${axis}.range`)))
      .map(([name, axis]) => [name, node.layout[axis].range.map((end) => +end.toPrecision(10)).join()]);
    view.set(Object.fromEntries(ranges));
  });
  node.on("plotly_doubleclick", () => view.set({ [x]: "", [y]: "" }));
}

document.addEventListener("click", async ({ target }) => {
  if (target.id !== "copy") return;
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
