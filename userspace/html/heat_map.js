const heatColours = [[76, 38, 140], [160, 44, 128], [226, 82, 72], [250, 160, 40], [252, 246, 170]];
const coldColour = [17, 16, 34];

// `heat` runs from 0 to 1.
function heatColour(heat) {
  const place = heat * (heatColours.length - 1);
  const stop = Math.min(Math.floor(place), heatColours.length - 2);
  return heatColours[stop].map((part, i) => part + (heatColours[stop + 1][i] - part) * (place - stop));
}

const heatRowAddress = (band, row) =>
  "0x" + (BigInt(band.start) + BigInt(row) * BigInt(band.row_bytes)).toString(16);

// A band's name, and whatever tells it from the others of that name.
function heatBandNames(map, band) {
  const shortName = ({ name }) => (name ?? "unknown mapping").replace(/^\/.*\//, "");
  const namesakes = map.bands.filter((other) => other !== band && shortName(other) === shortName(band));
  return [shortName(band),
    band.pid !== null && namesakes.some(({ pid }) => pid !== band.pid) && `pid ${band.pid}`,
    namesakes.some(({ pid }) => pid === band.pid) && band.start].filter(Boolean);
}

function heatCanvas(map, band, heatOf) {
  const canvas = Object.assign(element("canvas"), { width: map.columns, height: band.rows });
  const context = canvas.getContext("2d");
  const image = context.createImageData(map.columns, band.rows);
  band.cells.forEach((value, cell) =>
    image.data.set([...(value > 0 ? heatColour(heatOf(value)) : coldColour), 255], 4 * cell));
  context.putImageData(image, 0, 0);
  return canvas;
}

// Lets the pointer or the arrow keys choose a cell of the band. Returns the canvas in its frame.
function heatCells(map, band, canvas, pickAddress) {
  const cursor = styled(element("i"), { width: 100 / map.columns + "%", height: 100 / band.rows + "%" });
  const cells = element("div.cells", canvas, cursor);
  let row;
  let time;
  const moveTo = (newRow, newTime) => {
    row = Math.max(0, Math.min(band.rows - 1, Math.floor(newRow)));
    time = Math.max(0, Math.min(map.columns - 1, Math.floor(newTime)));
    styled(cursor, { left: 100 * time / map.columns + "%", top: 100 * row / band.rows + "%" });
  };
  const hottest = band.cells.reduce((best, value, cell) => (value > band.cells[best] ? cell : best), 0);
  moveTo(hottest / map.columns, hottest % map.columns);
  cells.addEventListener("mousemove", ({ clientX, clientY }) => {
    const box = cells.getBoundingClientRect();
    moveTo((clientY - box.top) / box.height * band.rows, (clientX - box.left) / box.width * map.columns);
  });
  addTip(cells, () => [
    `Mapping: ${band.name ?? "unknown"}${band.pid === null ? "" : " in pid " + band.pid}`,
    `Address: ${heatRowAddress(band, row)}, for ${size(band.row_bytes)}`,
    `When: ${duration(time * map.column_ns)} to ${duration((time + 1) * map.column_ns)}`,
    `${report.measures === "time" ? "CPU time" : "Count"}: ${weight(band.cells[row * map.columns + time])}`]);
  const moveBy = (rows, columns) => () => {
    moveTo(row + rows, time + columns);
    showTip(cells);
  };
  const pick = () => pickAddress(heatRowAddress(band, row));
  cells.addEventListener("click", pick);
  onKeys(cells, {
    ArrowUp: moveBy(-1, 0), ArrowDown: moveBy(1, 0), ArrowLeft: moveBy(0, -1), ArrowRight: moveBy(0, 1),
    Enter: pick, " ": pick,
  });
  return labelledChart(cells, "Heat map of " + heatBandNames(map, band).join(" "));
}

function heatBand(map, band, heatOf, rowHeight) {
  const picked = Object.assign(element("p.picked"), { hidden: true });
  const pickAddress = (address) => {
    for (const other of document.querySelectorAll(".picked")) other.hidden = other !== picked;
    const text = element("code", address);
    picked.replaceChildren(text, element("span.note", " is selected, ready to copy"));
    getSelection().selectAllChildren(text);
  };
  const height = Math.max(15, band.rows * rowHeight) + "px";
  const owner = band.pid === null ? "" : `pid ${band.pid}, `;
  const share = band.cells.reduce((sum, value) => sum + value) / report.weight;
  const lines = [
    element("p", heatBandNames(map, band).map((name) => Object.assign(element("span", name), { title: name })),
      element("span", element("b", percent(share)), " of " + weightName)),
    element("p.note", owner + size(band.rows * band.row_bytes)),
    element("p.note", "from " + band.start),
  ].slice(0, Math.max(1, Math.floor(band.rows * rowHeight / 15)));
  return element("div.band", element("div.label", lines),
    styled(heatCells(map, band, heatCanvas(map, band, heatOf), pickAddress), { height }), picked);
}

function addHeatMap(map) {
  const warm = map.bands.flatMap((band) => band.cells).filter((value) => value > 0).sort((a, b) => a - b);
  // Not from the very coldest cell: a sampler that aims for a frequency begins with tiny periods.
  const least = warm[Math.floor(warm.length / 10)];
  const most = warm.at(-1);
  const heatOf = (value) => (most > least ? Math.max(0, Math.log(value / least) / Math.log(most / least)) : 1);
  const rows = map.bands.reduce((sum, band) => sum + band.rows, 0);
  const rowHeight = Math.max(2, Math.min(16, Math.floor(240 / rows)));
  const scale = styled(element("i.scale"), {
    background: `linear-gradient(to right, ${heatColours.map((rgb) => `rgb(${rgb})`)})`,
  });
  const ticks = [0, 1, 2, 3, 4].map((quarter) =>
    element("span", quarter === 0 ? "0" : duration(map.columns * map.column_ns * quarter / 4)));
  addSection("heat-map", "Addresses over time",
    "One band for each mapping, with the gaps folded and addresses rising downward. Colours are " +
    "logarithmic. Point at a cell, or use the arrow keys, to read it; a click or Enter selects its address." +
    (rankedByName === weightName ? "" : ` The map counts ${weightName}, while the ranking is by ${rankedByName}.`),
    map.bands.map((band) => heatBand(map, band, heatOf, rowHeight)),
    element("div.axis", element("div", "cold", scale, "hot"), element("div", ticks)));
}
