"use strict";

const content = JSON.parse(document.getElementById("content").textContent);

async function drawPlots() {
  for (const node of document.querySelectorAll("[data-plot]")) {
    const zoom = ["x", "y"].map((axis) => view.get(`${axis}.${node.dataset.key}`)).join();
    if (node.zoom === zoom) continue;
    node.zoom = zoom;
    await drawPlot(node, content.plots[node.dataset.plot]);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "yes";
}

if (document.getElementById("trials")) new TrialTable().update(content.trials);
view.listeners.push(drawPlots);
drawPlots();
