const palette = ["#74b9f0", "#f8a95b", "#7fd18b", "#f08a8a", "#b79cf0", "#e6cf5c", "#63d0cb",
  "#ee9bd0", "#b5a38d", "#a9b4c2"];
const paletteColour = (index) => palette[index % palette.length];

// One column for each power of two, stacked by level.
function addLatency() {
  const levels = report.levels.length > 0 ? report.levels : [{ ...report, level: "all", share: 1, samples: report.totals.kept }];
  const octaveOf = (bucket) => Math.floor(Math.log2(Math.max(1, bucket.min)));
  const first = octaveOf(report.histogram[0]);
  const octaves = Array.from({ length: octaveOf(report.histogram.at(-1)) - first + 1 },
    () => levels.map(() => 0));
  levels.forEach((level, index) => {
    for (const bucket of level.histogram) octaves[octaveOf(bucket) - first][index] += bucket.samples;
  });
  const sum = (parts) => parts.reduce((a, b) => a + b);
  const tallest = Math.max(...octaves.map(sum));

  const columns = octaves.map((parts, octave) => {
    const bars = parts.map((samples, index) => (samples === 0 ? null :
      styled(element("i"), { height: 170 * samples / tallest + "px", background: paletteColour(index) })));
    const stack = element("div", element("span", sum(parts) > 0 ? count(sum(parts)) : ""), bars.reverse());
    addTip(stack, () => [`${latency(2 ** (first + octave))} to ${latency(2 ** (first + octave + 1))}`,
      ...parts.flatMap((samples, index) =>
        (samples === 0 ? [] : [`${levels[index].level ?? "unknown"}: ${count(samples)}`]))]);
    return stack;
  });
  const levelColumn = column("Level", "code", (level) => level.level ?? "unknown", (name, level) =>
    [styled(element("i.swatch"), { background: paletteColour(levels.indexOf(level)) }), name]);
  addSection("latency", "Latency by level",
    `Samples in each range of latency${report.latency_unit === "cycles" ? ", in cycles" : ""}.`,
    element("div.histogram", columns),
    element("div.ticks", octaves.map((_, octave) => element("span", "≥ " + latency(2 ** (first + octave))))),
    sortableTable([levelColumn, shareColumn, samplesColumn, ...latencyColumns()], levels, { firstRows: 20 }));
}

function latencyColumns() {
  if (report.latency_max === null) return [];
  return [["Latency", "sum"], ["p50", "p50"], ["p99", "p99"], ["Max", "max"]].map(([title, key]) =>
    member(title, "number", "latency_" + key, latency));
}
