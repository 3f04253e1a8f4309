const heatColours = [[76, 38, 140], [160, 44, 128], [226, 82, 72], [250, 160, 40], [252, 246, 170]];
const coldColour = [17, 16, 34];

// `heat` runs from 0 to 1.
function heatColour(heat) {
  const place = heat * (heatColours.length - 1);
  const stop = Math.min(Math.floor(place), heatColours.length - 2);
  return heatColours[stop].map((part, i) => part + (heatColours[stop + 1][i] - part) * (place - stop));
}

function heatBand(map, band, heatOf, rowHeight) {
  const canvas = Object.assign(element("canvas"), { width: map.columns, height: band.rows });
  const context = canvas.getContext("2d");
  const image = context.createImageData(map.columns, band.rows);
  band.cells.forEach((value, cell) =>
    image.data.set([...(value > 0 ? heatColour(heatOf(value)) : coldColour), 255], 4 * cell));
  context.putImageData(image, 0, 0);

  const name = band.name ?? "unknown mapping";
  const address = (row) => "0x" + (BigInt(band.start) + BigInt(row) * BigInt(band.row_bytes)).toString(16);
  addTip(canvas, (event) => {
    const part = (offset, length, parts) => Math.max(0, Math.min(parts - 1, Math.floor(offset / length * parts)));
    const row = part(event.offsetY, canvas.clientHeight, band.rows);
    const time = part(event.offsetX, canvas.clientWidth, map.columns);
    return [name, `${size(band.row_bytes)} at ${address(row)}`,
      `${duration(time * map.column_ns)} to ${duration((time + 1) * map.column_ns)}`,
      weight(band.cells[row * map.columns + time])];
  });

  const height = Math.max(15, band.rows * rowHeight) + "px";
  const owner = band.pid === null ? "" : `pid ${band.pid}, `;
  const lines = [
    element("p", name.replace(/^\/.*\//, ""), " ", element("b", percent(band.share))),
    element("p.note", owner + size(band.rows * band.row_bytes)),
    element("p.note", "from " + address(0)),
  ].slice(0, Math.max(1, Math.floor(band.rows * rowHeight / 15)));
  return element("div.band", styled(element("div", lines), { height }), styled(canvas, { height }));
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
    "One band for each mapping, with the gaps folded and addresses rising downward. Shares are " +
    "of what has an address; colours are logarithmic.",
    map.bands.map((band) => heatBand(map, band, heatOf, rowHeight)),
    element("div.axis", element("div", "cold", scale, "hot"), element("div", ticks)));
}
