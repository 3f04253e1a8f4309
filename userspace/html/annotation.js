function listingTable({ function: name, instructions }) {
  const hasLatency = instructions.some((row) => row.latency_mean !== null);
  const columns = [
    ["Share", "share", (row) => (row.samples > 0 ? shareColumn.show(row.share) : "")],
    ["Samples", "number", (row) => (row.samples > 0 ? count(row.samples) : "")],
    ...(hasLatency ? [["Mean latency", "number", (row) => (row.latency_mean === null ? "" : latency(row.latency_mean))]] : []),
    ["Address", "code", (row) => row.address],
    ["Instruction", "code", (row) => row.instruction ?? ""],
    ["Member", "name", (row) => (row.type || !row.instruction ? row.member ?? "" : "")]];
  const remark = (text) => element("tr.remark", Object.assign(element("td", text), { colSpan: columns.length }));
  const lines = instructions.flatMap((row, index) => {
    const beginsLine = row.instruction && row.srcline && row.srcline !== instructions[index - 1]?.srcline;
    const inlined = row.function === name ? "" : ` in ${row.function}`;
    return [
      ...(row.follows_gap ? [remark("…")] : []),
      ...(beginsLine ? [remark(`${row.srcline}${inlined}\u2003${row.source ?? ""}`)] : []),
      element("tr", columns.map(([, kind, show]) => element("td." + kind, show(row))))];
  });
  return element("table", element("thead", element("tr", columns.map(([title, kind]) => element("th." + kind, title)))),
    element("tbody", lines));
}

function addAnnotation() {
  if (!report.annotation?.length) return;
  addSection("annotation", "Code of the hottest functions",
    "An instruction's share is of its function. Long functions are listed only around their samples.",
    report.annotation.map((listed) => element("details.listing",
      element("summary", element("b", percent(listed.share)), " ", listed.function ?? ""),
      listingTable(listed), listed.notes.map((text) => element("p.note", text)))));
}
