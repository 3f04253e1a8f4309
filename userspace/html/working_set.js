// Bytes double along the axis, so that a cache and a heap both have room on it.
function workingSetChart(sets) {
  const [width, height, left, bottom] = [1000, 240, 44, 22];
  const caches = report.host.caches;
  const first = 12;
  const last = Math.ceil(Math.log2(Math.max(2 ** (first + 4), ...sets.flatMap((set) => [set.footprint, set.resident ?? 0]))));
  const x = (bytes) => left + (width - left - 30) * (Math.log2(bytes) - first) / (last - first);
  const y = (share) => 16 + (height - bottom - 16) * (1 - share);
  const shape = (tag, attributes, ...children) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children.flat(2));
    return made;
  };
  const label = (text, at, level, anchor = "middle") =>
    shape("text", { x: at, y: level, "text-anchor": anchor, fill: "var(--faint)", "font-size": 11 }, text);
  const rule = (x1, y1, x2, y2, more = {}) => shape("line", { x1, y1, x2, y2, stroke: "var(--rule)", ...more });
  const step = Math.ceil((last - first) / 12);
  const ticks = Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => 2 ** (first + step * index));
  const chart = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Share of samples by memory" },
    [0, 0.5, 0.9, 1].map((share) => [rule(left, y(share), width, y(share)), label(100 * share + "%", left - 6, y(share) + 4, "end")]),
    ticks.map((bytes) => label(size(bytes), x(bytes), height - 4)),
    caches.filter(({ bytes }) => bytes <= 2 ** last).map(({ level, bytes }) =>
      [rule(x(bytes), y(1), x(bytes), y(0), { stroke: "var(--faint)", "stroke-dasharray": "3 4" }), label("L" + level, x(bytes), 11)]),
    sets.map((set, index) => shape("polyline", {
      points: set.curve.map(({ bytes, share }) => [x(bytes), y(share)]).join(" "),
      fill: "none", stroke: paletteColour(index), "stroke-width": 2.5,
    })));
  addTip(chart, (event) => {
    const box = chart.getBoundingClientRect();
    const at = (event.clientX - box.left) / box.width * width;
    const bytes = ticks[0] * 2 ** Math.max(0, Math.round((at - left) / (x(2 * ticks[0]) - left)));
    const shareOf = ({ curve }) => (curve.find((point) => point.bytes >= bytes) ?? curve.at(-1)).share;
    return [`The hottest ${size(bytes)} take`, ...sets.map((set) => `${percent(shareOf(set))} in ${set.pid} ${set.comm ?? ""}`)];
  });
  return chart;
}

function addWorkingSet() {
  const sets = report.working_sets ?? [];
  if (sets.length === 0) return;
  const drawn = sets.filter((set) => set.footprint !== null);
  const estimate = (title, key) => member(title, "number", key, (bytes, set) =>
    Object.assign(element("span", size(bytes)), { title: `${size(set[key + "_low"])} to ${size(set[key + "_high"])}` }));
  const processColumn = column("Process", "name", (set) => [set.input, set.pid, set.comm].filter(Boolean).join(" "), (name, set) =>
    [drawn.includes(set) ? styled(element("i.swatch"), { background: paletteColour(drawn.indexOf(set)) }) : null, name]);
  addSection("working-set", "Working sets",
    "Estimates of the hottest pages that take so much of a process's samples. Point at one for its interval." +
    (drawn.length < sets.length ? " A process without sizes has too few samples." : ""),
    drawn.length > 0 ? workingSetChart(drawn) : null,
    sortableTable([shareColumn, member("Samples", "number", "samples_with_address", count), processColumn,
      estimate("50%", "bytes_50"), estimate("90%", "bytes_90"), estimate("99%", "bytes_99"), estimate("Footprint", "footprint"),
      member("Resident", "number", "resident", size), member("On huge pages", "number", "huge_page_share", percent)], sets));
}
