const palette = ["#74b9f0", "#f8a95b", "#7fd18b", "#f08a8a", "#b79cf0", "#e6cf5c", "#63d0cb",
  "#ee9bd0", "#b5a38d", "#a9b4c2"];
const paletteColour = (index) => palette[index % palette.length];
// A latency in ns carries its own unit.
const latencyUnitSuffix = report.latency_unit === "cycles" ? " cycles" : "";

// One column for each power of two, stacked by level.
function addLatency() {
  const overall = { ...report, level: "all", share: 1, samples: report.totals.kept };
  const levels = report.levels.length > 0 ? report.levels : [overall];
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
    addTip(stack, () => [
      `Latency: ${latency(2 ** (first + octave))} to ${latency(2 ** (first + octave + 1))}${latencyUnitSuffix}`,
      `Samples: ${count(sum(parts))}`,
      ...parts.flatMap((samples, index) => (samples === 0 || levels[index] === overall ? []
        : [`  ${levels[index].level ?? "unknown"}: ${count(samples)}`]))]);
    return stack;
  });
  const levelColumn = column("Level", "code", (level) => level.level ?? "unknown", (name, level) =>
    [styled(element("i.swatch"), { background: paletteColour(levels.indexOf(level)) ?? "none" }), name]);
  const timed = (level) => level.histogram.reduce((all, bucket) => all + bucket.samples, 0);
  const untimed = overall.samples - timed(overall);
  addSection("latency", report.levels.length > 0 ? "Latency by level" : "Latency",
    `Samples in each range of latency${report.latency_unit === "cycles" ? ", in cycles" : ""}.` +
    (untimed > 0 ? ` Of the ${count(overall.samples)} samples, ${count(untimed)} came without a latency, as ` +
      "stores often do, and are not in the bars." : ""),
    chartOfParts(element("div.histogram", columns), "Histogram of latencies"),
    element("div.ticks", octaves.map((_, octave) => element("span", "≥ " + latency(2 ** (first + octave))))),
    sortableTable([levelColumn, { ...shareColumn, title: "Share of " + rankedByName }, samplesColumn,
      ...(untimed > 0 ? [column("With a latency", "number", timed, count)] : []), ...latencyColumns()],
    levels, { firstRows: 20, total: levels.includes(overall) ? null : overall }));
}

function latencyColumns() {
  if (report.latency_max === null) return [];
  return [["Total", "sum"], ["p50", "p50"], ["p99", "p99"], ["Max", "max"]].map(([title, key]) =>
    member(title + (latencyUnitSuffix || " latency"), "number", "latency_" + key, latency));
}
