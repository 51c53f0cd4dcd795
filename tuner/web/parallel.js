"use strict";
// Parallel coordinates from plain lines. plotly's own need WebGL, and `eval` as well.

const SHADES = ["#440154", "#3b528b", "#21918c", "#5ec962", "#c9cd1a"];
const MAX_LINES = 300, MAX_AXES = 16;

// Return where a column's values lie from 0 to 1, and the values that label its axis.
function parallelScale(column, log) {
  const values = [...new Set(column)].filter((value) => value !== null);
  if (values.some((value) => typeof value !== "number")) {
    const places = new Map(values.sort().map((value, i) => [value, (i + 0.5) / values.length]));
    const stride = Math.ceil(values.length / 8);
    return { place: (value) => places.get(value), ticks: values.filter((_, i) => i % stride === 0) };
  }
  const sorted = Float64Array.from(values).sort(), low = sorted[0], high = sorted.at(-1);
  const scale = low > 0 && log ? Math.log : Number;
  const place = (value) => high > low ? (scale(value) - scale(low)) / (scale(high) - scale(low)) : 0.5;
  return { place, ticks: values.length ? [...new Set([low, high])] : [] };
}

function parallelPlot(table, chosen) {
  const { columns, rows, firstValue, firstParameter, log, logColumns } = table.content;
  const span = (from, to) => [...columns.keys()].slice(from, to);
  const axes = [...span(firstParameter, -2).slice(0, MAX_AXES), ...span(firstValue, firstParameter)];
  const stride = Math.ceil(table.shown.length / MAX_LINES);
  const picked = rows.filter((row) => chosen.has(row[0])).slice(0, MAX_LINES);
  const drawn = new Set([...table.shown.filter((_, i) => i % stride === 0), ...picked]);
  const lines = rows.filter((row) => drawn.has(row));
  const isLog = (i) => i < firstParameter ? log : logColumns.includes(columns[i]);
  const scales = axes.map((i) => parallelScale(lines.map((row) => row[i]), isLog(i)));

  function trace(own, color, width, opacity) {
    const points = own.flatMap((row) => [...axes.map((i, x) => row[i] === null ? [] :
      [x, scales[x].place(row[i]), row[0], `Trial ${row[0]}<br>${plotText(`${columns[i]}: ${table.formats[i](row[i])}`)}`]), []]);
    const [x, y, customdata, text] = [0, 1, 2, 3].map((part) => points.map((point) => point[part] ?? null));
    const look = { line: { color, width }, marker: { color, size: 4 }, opacity };
    return { x, y, customdata, text, mode: "lines+markers", hoverinfo: "text", ...look };
  }
  const complete = lines.filter((row) => row[1] === "complete"), opacity = picked.length ? 0.2 : 0.7;
  const share = (i) => Math.ceil(i * complete.length / SHADES.length);
  const data = [
    trace(lines.filter((row) => row[1] !== "complete"), "#c3c9d4", 1, opacity),
    ...SHADES.map((shade, i) => trace(complete.slice(share(i), share(i + 1)), shade, 1.2, opacity)).reverse(),
    trace(picked, "#ff7a00", 2.2, 1),
  ];
  const annotations = scales.flatMap(({ place, ticks }, x) => ticks.map((value) => ({
    x, y: place(value), text: plotText(table.formats[axes[x]](value).slice(0, 14)), showarrow: false,
    yshift: place(value) === 0 ? -11 : 11, bgcolor: "rgba(255,255,255,0.75)", font: { size: 11 },
  })));
  const xaxis = {
    tickvals: [...axes.keys()], ticktext: axes.map((i) => plotText(columns[i])), gridcolor: "#9aa3b2",
    range: [-0.3, axes.length - 0.7], showline: false, ticks: "",
  };
  const layout = { xaxis, yaxis: { visible: false, range: [-0.09, 1.09] }, annotations };
  return { data, layout: { ...layout, margin: { l: 8, r: 8, t: 6, b: 30 } } };
}
