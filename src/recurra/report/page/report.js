// Draws the charts from the data that report/charts.py wrote into the page. Jinja includes this file as it is.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const chosen = (name) => Number(document.querySelector(`input[name=${name}]:checked`).value);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const largest = (values) => values.reduce((most, v) => (Number.isFinite(v) ? Math.max(most, v) : most), 0);

const COLOURS = ["#2456b3", "#d9730d", "#2f9150", "#9147c9", "#c93a52", "#1a9a9e", "#8a6d3b", "#5d677a"];
const ZERO_TO_ONE = [[0, "#f6f8fc"], [0.5, "#7fa6dd"], [1, "#12336f"]];
const SIGNED = [[0, "#12448f"], [0.25, "#6fa0dc"], [0.5, "#fafafa"], [0.75, "#ef9a62"], [1, "#a8290f"]];
const DOTTED = { color: "#5d677a", width: 1, dash: "dot" };
const BAR = { thickness: 9, outlinewidth: 0, xpad: 4 };
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1d2433" };

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${FONT.size}px ${FONT.family}` });
const textWidth = (text) => ruler.measureText(text).width;

// Plotly obeys some HTML in every label, so whatever a user wrote goes through this.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text) => ([...text].length > 24 ? [...text].slice(0, 23).join("") + "…" : text);

// Little-endian float32 in base64, as rows of this width. It is decoded only when it is drawn.
function rows(encoded, width) {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const values = new Float32Array(bytes.buffer);
  return range(values.length / width).map((row) => values.subarray(row * width, (row + 1) * width));
}

function draw(plot, traces, layout) {
  for (const name of ["xaxis", "yaxis"]) {
    layout[name] = { automargin: true, zeroline: false, ticks: "", ticklabelstandoff: 4, gridcolor: "#edf0f5", ...layout[name] };
  }
  const style = {
    font: FONT,
    margin: { l: 44, r: 8, t: 10, b: 36 },
    colorway: COLOURS,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#5d677a", font: { color: "#1d2433" }, namelength: -1 },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d"]] };
  // Plotly.react loses the height of a chart that it sizes to its element.
  plot.style.height = `${layout.height}px`;
  return Plotly.react(plot, traces, { ...style, ...layout, height: undefined }, config);
}

// The words stand on the axis whenever those in view fit on it; otherwise their numbers do.
function ticks(plot, words, [from, to]) {
  const shown = range(words.length).filter((step) => step >= from && step <= to);
  const room = (plot.clientWidth - 110) / shown.length;
  if (room < (data.step === "word" ? 15 : 26)) return { tickmode: "auto", tickangle: 0 };
  const labels = shown.map((step) => short(words[step]));
  const fit = labels.every((label) => textWidth(label) < room);
  return { tickmode: "array", tickvals: shown, ticktext: labels.map(plain), tickangle: fit ? 0 : -40 };
}

async function drawAlong(plot, words, traces, layout) {
  const whole = [-0.5, words.length - 0.5];
  const axis = (view) => ({ showgrid: false, ...layout.xaxis, range: view, ...ticks(plot, words, view) });
  await draw(plot, traces, { ...layout, xaxis: axis(whole) });
  plot.removeAllListeners("plotly_relayout");
  plot.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change || "xaxis.range" in change || "xaxis.autorange" in change)) return;
    Plotly.relayout(plot, { xaxis: { ...plot.layout.xaxis, ...axis(plot.layout.xaxis.range) } });
  });
}

const wordsOf = (input) => input.words ?? range(input.steps).map(String);
const stepNames = (words) => words.map((word, step) => (data.step === "word" ? `${plain(word)} (word ${step})` : `step ${word}`));
const meanSizes = (map) => range(map[0].length).map((step) => mean(map.map((row) => Math.abs(row[step]))));

function drawMap(plot, words, map, units, scale) {
  const names = stepNames(words);
  const every = Math.ceil(units.length / 12);
  const labelled = range(units.length).filter((row) => row % every === 0);
  const heat = {
    type: "heatmap",
    z: map,
    text: map.map(() => names),
    customdata: units.map((unit) => new Array(words.length).fill(unit)),
    hovertemplate: "%{text}<br>unit %{customdata}: <b>%{z:.4~g}</b><extra></extra>",
    colorscale: scale.signed ? SIGNED : ZERO_TO_ONE,
    zmin: scale.signed ? -scale.top : 0,
    zmax: scale.top,
    colorbar: { ...BAR, len: 0.84, y: 0, yanchor: "bottom", ypad: 0, exponentformat: "e" },
  };
  const bars = {
    ...(data.long ? { mode: "lines", fill: "tozeroy", line: { width: 1, color: "#8d97aa" } } : { type: "bar" }),
    y: meanSizes(map),
    yaxis: "y2",
    marker: { color: "#8d97aa" },
    hovertext: names,
    hovertemplate: "%{hovertext}<br>mean size <b>%{y:.3~g}</b><extra></extra>",
  };
  const numbered = chosen("order") === 1 || units.length <= 12;
  return drawAlong(plot, words, [heat, bars], {
    height: Math.min(340, 190 + 20 * units.length),
    // Room for slanted words, so that maps side by side keep their rows level.
    margin: { l: 30, r: 8, t: 10, b: data.step === "word" ? 76 : 36 },
    showlegend: false,
    yaxis: {
      domain: [0, 0.84],
      autorange: "reversed",
      showgrid: false,
      title: { text: numbered ? "unit" : `${units.length} units, sorted`, standoff: 6 },
      showticklabels: numbered,
      tickvals: labelled,
      ticktext: labelled.map((row) => String(units[row])),
    },
    yaxis2: { domain: [0.86, 1], range: [0, scale.bars], visible: false, fixedrange: true },
  });
}

function drawMaps() {
  const [layer, direction, value] = ["layer", "direction", "value"].map(chosen);
  const shown = data.maps[layer][direction][value];
  const maps = data.inputs.map((input, index) => rows(shown.values[index], input.steps));
  const difference = data.pairs && maps[0].map((row, unit) => data.pairs.map(([a, b]) => row[a] - maps[1][unit][b]));

  const order = range(shown.units.length);
  if (chosen("order") === 0) {
    const keys = (difference || maps[0]).map((row) => mean(row) || 0);
    order.sort((a, b) => keys[b] - keys[a]);
  }
  const units = order.map((row) => shown.units[row]);
  const sorted = (map) => order.map((row) => map[row]);

  const every = maps.flat();
  const signed = every.some((row) => row.some((value) => value < 0));
  // The colours leave out the largest hundredth, or a few units that count without end would wash out the rest.
  const sizes = new Float32Array(every.flatMap((row) => [...row])).map(Math.abs).filter(Number.isFinite).sort();
  const size = sizes[Math.floor(0.99 * sizes.length)] || largest(sizes) || 1;
  const bars = largest(maps.map((map) => largest(meanSizes(map)))) || 1;
  const scale = { signed, top: signed ? size : Math.max(size, 1), bars };

  const some = units.length < shown.width ? ` These are the ${units.length} of ${shown.width} units that vary most.` : "";
  document.getElementById("meaning").textContent = data.meanings[value] + some;
  const drawn = all(".map").map((plot, index) => drawMap(plot, wordsOf(data.inputs[index]), sorted(maps[index]), units, scale));
  if (difference) {
    const [first, second] = data.inputs.map(wordsOf);
    const words = data.pairs.map(([a, b]) => (first[a] === second[b] ? first[a] : `${first[a]} / ${second[b]}`));
    const own = { ...scale, signed: true, bars: Math.max(bars, largest(meanSizes(difference))) };
    drawn.push(drawMap(document.getElementById("difference"), words, sorted(difference), units, own));
  }
  return drawn;
}

function drawInfluence(plot, index) {
  const input = data.inputs[index];
  const { names, values, signed, decades } = input.influence;
  const shares = rows(values, input.steps);
  const words = wordsOf(input);
  const sources = stepNames(words);
  const shade = (share) => (decades ? Math.sign(share) * Math.max(0, 1 + Math.log10(Math.abs(share)) / decades) : share);
  const marks = (decades ? [1, 0.1, 0.01] : [1, 0.5]).flatMap((share) => [share, -share]).concat(0);
  const heat = {
    type: "heatmap",
    z: shares.map((row) => row.map(shade)),
    zmin: signed ? -1 : 0,
    zmax: 1,
    ...(data.long ? {} : { xgap: 1, ygap: 1 }),
    colorscale: signed ? SIGNED : ZERO_TO_ONE,
    colorbar: { ...BAR, ypad: 0, tickvals: marks.map(shade), ticktext: marks.map(String) },
    text: names.map((name) => sources.map((source) => `${plain(name)}<br>from ${source}`)),
    customdata: shares.map((row) => [...row]),
    hovertemplate: "%{text}: <b>%{customdata:.3~g}</b><extra></extra>",
  };
  const labelled = range(names.length).filter((row) => row % Math.ceil(names.length / 32) === 0);
  return drawAlong(plot, words, [heat], {
    height: Math.max(150, 80 + Math.min(26 * names.length, 17 * labelled.length + 110)),
    yaxis: {
      autorange: "reversed",
      showgrid: false,
      tickvals: labelled,
      ticktext: labelled.map((row) => plain(names[row].split(" → ").map(short).join(" → "))),
    },
  });
}

function drawDistance(plot, index) {
  const input = data.inputs[index];
  const flow = input.flows[chosen("direction")];
  const curves = [["input", flow.x], ...flow.states[chosen("layer")]];
  const traces = curves.map(([name, encoded]) => ({
    name: plain(name),
    y: [...rows(encoded, input.steps)[0]].map((size) => (size > 0 && Number.isFinite(size) ? size : null)),
    mode: input.steps > 40 ? "lines" : "lines+markers",
    hovertemplate: "%{y:.3~g}",
  }));
  all(".reach")[index].textContent = flow.caption;
  const limit = largest(traces[0].y) * data.vanished;
  // The chart ends where the gradient does, so that a short reach in a long input can still be read.
  const furthest = largest(traces.map((trace) => trace.y.findLastIndex(Boolean)));
  for (const trace of traces) trace.y.length = furthest + 1;
  const line = { y: [limit, limit], x: [0, furthest], mode: "lines", line: DOTTED, hoverinfo: "skip", showlegend: false };
  return draw(plot, [...traces, line], {
    height: 290,
    hovermode: "x unified",
    xaxis: { title: { text: `distance in ${data.step}s` }, dtick: furthest < 11 ? 1 : undefined },
    yaxis: { type: "log", exponentformat: "power", minorloglabels: "none", title: { text: "size of the gradient", standoff: 10 } },
  });
}

function drawSeries(plot, index) {
  const input = data.inputs[index];
  const traces = rows(input.features, input.steps).map((y, feature) => ({
    y: [...y],
    name: `feature ${feature}`,
    mode: input.steps > 1 ? "lines" : "markers",
    line: { width: 1.3 },
  }));
  return draw(plot, traces, { height: 130, showlegend: false, margin: { l: 36, r: 4, t: 6, b: 22 } });
}

function drawCurve(plot, index) {
  const { series, axis } = data.curves[index];
  const traces = series.map(([name, y], place) => ({
    name,
    y,
    x0: 1,
    mode: y.length > 40 ? "lines" : "lines+markers",
    marker: { size: 4, color: COLOURS[name === "development" ? 1 : place] },
  }));
  const best = { type: "line", x0: data.best_epoch, x1: data.best_epoch, yref: "paper", y0: 0, y1: 1, line: DOTTED };
  return draw(plot, traces, {
    height: 230,
    hovermode: "x unified",
    showlegend: true,
    shapes: data.best_epoch ? [best] : [],
    xaxis: { title: { text: "epoch" }, dtick: series[0][1].length < 8 ? 1 : undefined },
    yaxis: { hoverformat: ".4~g", ...axis },
  });
}

// The body's class tells whoever drives the page that drawing has ended.
async function show(charts) {
  document.body.className = "drawing";
  await Promise.all([...drawMaps(), ...all(".distance").map(drawDistance), ...charts()]);
  document.body.className = "drawn";
}

document.querySelector("nav").addEventListener("change", () => show(() => []));
show(() => [...all(".series").map(drawSeries), ...all(".influence").map(drawInfluence), ...all(".curve").map(drawCurve)]);
