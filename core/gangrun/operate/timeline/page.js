"use strict";
// Draws what page.py has put into the page. A run's own text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("chart"), pen = canvas.getContext("2d"), tip = byId("tip");
const LEFT = 210, AXIS = 24, ROW = 16, GAP = 8, FOLDED = 128, CHART = 48, FIRST_COSTS = 5;
const STEPS = [0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800];
const unfolded = new Set();
let from = 0, to = data.length, bands = [], dragged = null, colours = {};

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function span(seconds, exact = false) {
  if (seconds < 100) return `${+seconds.toFixed(exact ? 2 : seconds < 10 ? 1 : 0)} s`;
  const whole = exact ? +seconds.toFixed(2) : Math.round(seconds);
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "min"], [+(whole % 60).toFixed(2), "s"]];
  return parts.filter(([n]) => n).slice(0, exact ? 3 : 2).map((part) => part.join(" ")).join(" ");
}

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 3 : 1 });
const xOf = (time) => LEFT + ((time - from) / (to - from)) * (canvas.clientWidth - LEFT);
const timeAt = (x) => from + (Math.max(x - LEFT, 0) / (canvas.clientWidth - LEFT)) * (to - from);
const isCalm = (bar) => bar[2] === "training" || bar[2] === "up";

function showGoodput() {
  const hours = Object.values(data.deviceHours).reduce((a, b) => a + b);
  const lost = hours ? `, of which ${number(hours - data.deviceHours.training)} were lost` : "";
  const began = new Date(data.start * 1000).toLocaleString();
  byId("about").textContent = `From ${began}, for ${span(data.length)}` + (hours ? `; ${number(hours)} device hours${lost}` : "");
  const parts = Object.entries(data.goodput).sort((a, b) => (b[0] === "training") - (a[0] === "training") || b[1] - a[1]);
  for (const [part, seconds] of parts.filter(([, seconds]) => seconds > 0)) {
    add(byId("shares"), "div").style.cssText = `flex: ${seconds / data.length}; background: var(--${part})`;
    const entry = add(byId("parts"), "div");
    add(entry, "i").style.background = `var(--${part})`;
    add(entry, "b", `${((100 * seconds) / data.length).toFixed(1)}%`);
    entry.append(` ${part}`);
    add(entry, "small", span(seconds) + (hours ? `, ${number(data.deviceHours[part])} device hours` : ""));
  }
}

function showCosts(count) {
  byId("costs").replaceChildren();
  for (const cost of data.costs.slice(0, count)) {
    const row = add(byId("costs"), "tr"), margin = Math.max(cost.seconds, 0.1);
    add(add(row, "td"), "button", span(cost.time)).onclick = () => zoom(cost.time - margin, cost.time + 2 * margin);
    add(row, "td", span(cost.seconds));
    add(row, "td", cost.device_hours ? number(cost.device_hours) : "-");
    const cell = add(row, "td", cost.lines.length ? "" : cost.what);
    if (cost.lines.length) {
      const details = add(cell, "details");
      // A job that was killed has last lines too, but they do not say why.
      const error = cost.lines.findLast((line) => /error|exception/i.test(line)) ?? "";
      add(add(details, "summary", `${cost.what} `), "small", error.slice(0, 160));
      add(details, "pre", cost.lines.join("\n"));
    }
  }
  byId("failures").hidden = !data.costs.length;
  byId("more").hidden = count >= data.costs.length;
  byId("more").textContent = `Show all ${data.costs.length}`;
}

function layOut() {
  let top = AXIS;
  const place = (band, height) => ({ ...band, top: (top += height + GAP) - height - GAP, height });
  const heightOf = (name, rows) => (unfolded.has(name) ? Math.min(rows.length * ROW, 12000) : Math.min(rows.length * ROW, FOLDED));
  bands = [
    ...data.groups.map(([name, rows]) => place({ name, rows }, heightOf(name, rows))),
    ...data.charts.map(([name, unit, points]) => place({ name, unit, points }, CHART)),
  ];
  const scale = top > 8000 ? 1 : devicePixelRatio; // A canvas can only be so high.
  canvas.style.height = `${top}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * scale, top * scale];
  pen.scale(scale, scale);
  colours = {};
  draw();
}

function paint(name) {
  colours[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  pen.fillStyle = colours[name];
}

function label(text, x, y, colour = "ink", width = LEFT - 12) {
  paint(colour);
  while (text.length > 2 && pen.measureText(text).width > width) text = `${text.slice(0, -2)}…`;
  pen.fillText(text, x, y);
}

function drawRows({ name, rows, top, height }) {
  const each = height / rows.length, isRoomy = each >= 12;
  if (!isRoomy) label(`${name} (${rows.length})`, 0, top + ROW / 2);
  // Trouble is drawn last and never too small, so that one gang in a thousand still shows.
  for (const calm of [true, false]) {
    rows.forEach(([row, bars], index) => {
      const y = top + index * each;
      if (calm && isRoomy) label(row, 0, y + each / 2);
      for (const bar of bars) {
        if (isCalm(bar) !== calm || bar[1] < from || bar[0] > to) continue;
        const x = Math.max(xOf(bar[0]), LEFT);
        paint(bar[2]);
        pen.fillRect(x, y, calm ? xOf(bar[1]) - x + 1 : Math.max(xOf(bar[1]) - x, 2), isRoomy ? each - 2 : Math.max(each + 0.5, calm ? 1 : 3));
      }
    });
  }
}

function drawChart({ name, unit, points, top, height }) {
  const most = unit ? 100 : Math.max(1, ...points.map((point) => point[1]));
  label(name, 0, top + ROW / 2);
  label(`0 to ${number(most)}${unit}`, 0, top + 1.5 * ROW, "faint");
  paint("panel");
  pen.fillRect(LEFT, top, canvas.clientWidth, height);
  paint("chart");
  pen.beginPath();
  for (const [start, end, value] of columns(points)) {
    const x = Math.max(xOf(start), LEFT), size = (height * value) / most;
    if (end >= from && start <= to) pen.rect(x, top + height - size, xOf(end) - x, size);
  }
  pen.fill();
}

// A sample stands for the time since the one before it, but not for a gap in the samples.
function columns(points) {
  const gap = (n) => (points[n] && points[n - 1] ? points[n][0] - points[n - 1][0] : Infinity);
  return points.map(([time, value], n) => {
    const width = Math.min(gap(n), 2 * Math.min(gap(n - 1), gap(n + 1)));
    return [time - (width < Infinity ? width : data.length / 100), time, value];
  });
}

function draw() {
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  const least = ((to - from) * 130) / (canvas.clientWidth - LEFT), step = STEPS.find((own) => own >= least) ?? least;
  for (let n = Math.ceil(from / step); n * step < to; n++) {
    paint("line");
    pen.fillRect(xOf(n * step), 4, 1, canvas.clientHeight);
    label(span(n * step, true), xOf(n * step) + 4, 10, "faint");
  }
  for (const band of bands) (band.rows ? drawRows : drawChart)(band);
  if (dragged) {
    pen.fillStyle = "#8884";
    pen.fillRect(dragged[0], 0, dragged[1] - dragged[0], canvas.clientHeight);
  }
}

function zoom(start, end) {
  [from, to] = [Math.max(start, 0), Math.min(Math.max(end, start + 0.05), data.length)];
  byId("reset").hidden = from === 0 && to === data.length;
  draw();
}

const bandAt = (y) => bands.find((band) => y >= band.top && y < band.top + band.height);

function describe(x, y) {
  const band = bandAt(y), time = timeAt(x), near = timeAt(x + 2) - time;
  if (!band || x < LEFT) return "";
  if (band.points) {
    const column = columns(band.points).find(([start, end]) => time >= start && time <= end);
    return column ? `${band.name}: ${number(column[2])}${band.unit}, at ${span(time)}` : "";
  }
  const each = band.height / band.rows.length, index = Math.floor((y - band.top) / each), reach = Math.floor(3 / each);
  const rows = [band.rows[index], ...band.rows.slice(Math.max(index - reach, 0), index + reach + 1)];
  const found = rows.flatMap(([row, bars]) => bars.filter((bar) => time + near >= bar[0] && time - near <= bar[1]).map((bar) => [row, bar]));
  const [row, bar] = found.find(([, own]) => !isCalm(own)) ?? found[0] ?? [];
  if (!bar) return "";
  const cost = data.costs[bar[3]];
  return [`${row}: ${bar[2]} for ${span(bar[1] - bar[0])}, from ${span(bar[0])}`, ...(cost ? [cost.what, ...cost.lines.slice(-8)] : [])].join("\n");
}

canvas.onpointerdown = (event) => {
  const band = bandAt(event.offsetY);
  if (event.offsetX >= LEFT) {
    dragged = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  } else if (band?.rows) {
    if (!unfolded.delete(band.name)) unfolded.add(band.name);
    layOut();
  }
};
canvas.onpointermove = (event) => {
  tip.textContent = dragged ? "" : describe(event.offsetX, event.offsetY);
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - 560), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  if (dragged) {
    dragged[1] = Math.max(event.offsetX, LEFT);
    draw();
  }
};
canvas.onpointerup = () => {
  const [start, end] = dragged?.sort((a, b) => a - b) ?? [0, 0];
  dragged = null;
  if (end - start > 4) zoom(timeAt(start), timeAt(end));
  else draw();
};
canvas.onpointerleave = () => (tip.hidden = true);
canvas.ondblclick = byId("reset").onclick = () => zoom(0, data.length);
byId("more").onclick = () => showCosts(data.costs.length);
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = layOut;

showGoodput();
showCosts(FIRST_COSTS);
byId("report").textContent = data.report;
byId("end").hidden = !data.report;
layOut();
