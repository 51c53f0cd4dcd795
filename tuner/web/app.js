"use strict";
// What every page of the app does: fetch what is new, put it in place, and send commands.
// The server's templates escape users' text, and the page's policy runs no script in what they send.

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

if (location.hash.startsWith("#key=")) {
  localStorage.steeringKey = location.hash.slice("#key=".length);
  history.replaceState(null, "", location.pathname + location.search);
}
document.body.classList.toggle("can-steer", Boolean(localStorage.steeringKey));
byId("logout").addEventListener("submit", () => localStorage.removeItem("steeringKey"));
byId("steer-login").addEventListener("click", ({ target }) => {
  target.search = new URLSearchParams({ destination: location.pathname + location.search });
});

async function request(address, query = {}, options = {}) {
  const url = new URL(address, location);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  const answer = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer, so this page is out of date.");
  });
  if (answer.ok) return answer;
  if (answer.status === 401) {
    localStorage.removeItem("steeringKey");
    document.body.classList.remove("can-steer");
    throw new Error("Your login does not allow this any more. Log in again.");
  }
  const { detail } = await answer.json().catch(() => ({ detail: answer.statusText }));
  throw new Error(Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : detail);
}

// Nothing moves under a pressed pointer, since that would break a click or a drag.
let pressed = false;
addEventListener("pointerdown", ({ target }) => { pressed = target.tagName !== "SELECT"; }, true);
for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(name, () => setTimeout(() => { pressed = false; }), true);
}
async function released() { while (pressed) await pause(100); }

const troubles = new Map(), wakers = new Set();
async function repeat(step, milliseconds = 1000) {
  for (;;) {
    const began = performance.now();
    try {
      if (!document.hidden) await step();
      troubles.delete(step);
    } catch (error) {
      troubles.set(step, error.message);
    }
    const [trouble = ""] = troubles.values();
    if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
    await new Promise((resume) => {
      const wake = () => { wakers.delete(wake); resume(); };
      wakers.add(wake);
      setTimeout(wake, Math.max(milliseconds, Math.min(5000, 2 * (performance.now() - began))));
    });
  }
}
const refresh = () => wakers.forEach((wake) => wake());
document.addEventListener("visibilitychange", refresh);

// Replace a node's content, but keep its charts, focus, ticks, open sections and scroll positions.
function swap(node, html) {
  if (node.html === html) return;
  const fresh = Object.assign(document.createElement("template"), { innerHTML: node.html = html }).content;
  const scrollers = ".scroll, pre, .workers, .facts", { scrollX, scrollY } = window;
  const scrolled = all(scrollers, node).map((one) => [one.scrollLeft, one.scrollTop]);
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  for (const old of all("details[id], [type=checkbox][id]", node)) {
    const state = old.tagName === "DETAILS" ? { open: old.open } : { checked: old.checked };
    Object.assign(fresh.getElementById(old.id) ?? {}, state);
  }
  const drawn = new Map(all("[data-plot]", node).map((plot) => [plot.dataset.key, plot]));
  for (const plot of all("[data-plot]", fresh)) {
    const old = drawn.get(plot.dataset.key);
    if (!drawn.delete(plot.dataset.key)) continue;
    old.dataset.plot = plot.dataset.plot;
    plot.replaceWith(old);
  }
  for (const unused of drawn.values()) window.Plotly?.purge(unused);
  node.replaceChildren(fresh);
  all(scrollers, node).forEach((one, i) => scrolled[i] && one.scrollTo(...scrolled[i]));
  if (focused) byId(focused)?.focus({ preventScroll: true });
  if (window.scrollY < scrollY) scrollTo(scrollX, scrollY);
}

// The chart library is large, so a page shows its text first.
let library;
function plotly() {
  return library ??= new Promise((onload, fail) => {
    const onerror = () => { library = null; fail(new Error("The charts could not be loaded.")); };
    document.head.append(Object.assign(element("script"), { src: "/scripts/plotly.js", onload, onerror }));
  });
}

// A part of the page that the server renders, with its charts. `draw` draws one of them.
class Region {
  constructor(node, address, draw = drawPlot) {
    Object.assign(this, { node, address, draw, version: "", plots: [] });
    view.listeners.push(() => this.redraw());
  }

  async update() {
    const region = await (await request(this.address, { version: this.version })).json();
    const plots = JSON.stringify(region?.plots);
    if (!region || (region.html === this.node.html && plots === this.known)) return;
    await released();
    Object.assign(this, { version: region.version, plots: region.plots, known: plots });
    swap(this.node, region.html);
    await this.redraw();
  }

  async redraw() {
    for (const node of all("[data-plot]", this.node)) {
      await plotly();
      await released();
      if (node.isConnected) await this.draw(node, this.plots[node.dataset.plot]);
      await pause(0);
    }
  }
}
for (const node of all("[data-region]")) {
  const region = new Region(node, node.dataset.region);
  repeat(() => region.update());
}

for (const node of all("[data-output]")) {
  const decoder = new TextDecoder();
  let offset = 0;
  repeat(async () => {
    const answer = await request(node.dataset.output, { offset });
    const bytes = await answer.arrayBuffer(), end = Number(answer.headers.get("Next-Offset"));
    const follows = node.scrollTop + node.clientHeight >= node.scrollHeight - 4;
    if (end - bytes.byteLength > offset) node.append("…\n");
    if (bytes.byteLength) node.append(decoder.decode(bytes, { stream: true }));
    if (follows) node.scrollTop = node.scrollHeight;
    offset = end;
  });
}

let receiptTimer;
async function steer(node, query, body) {
  const receipt = byId("receipt");
  const headers = { "Steering-Key": localStorage.steeringKey, "Content-Type": "application/json" };
  clearTimeout(receiptTimer);
  Object.assign(receipt, { textContent: "Sending…", className: "" });
  try {
    const answer = await (await request(node.dataset.post, query, { method: "POST", headers, body })).json();
    const rest = answer.needs_resume ? " The sweep is not running, so resume it to go on." : "";
    receipt.textContent = (answer.message ?? node.dataset.done) + rest;
    node.reset?.();
  } catch (error) {
    Object.assign(receipt, { textContent: error.message, className: "refused" });
  }
  receiptTimer = setTimeout(() => { receipt.textContent = ""; }, 12000);
  refresh();
}
document.addEventListener("click", ({ target }) => {
  if (target.matches?.("button[data-post]")) steer(target, {}, target.dataset.body);
});
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.post) return;
  event.preventDefault();
  const filled = all("input", event.target).filter((input) => input.value.trim());
  const set = filled.filter((input) => !input.name).map((input) => `${input.dataset.set}=${input.value}`);
  const numbers = filled.filter((input) => input.name).map((input) => [input.name, input.valueAsNumber]);
  steer(event.target, { set }, JSON.stringify(Object.fromEntries(numbers)));
});
