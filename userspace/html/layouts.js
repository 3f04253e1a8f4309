// The rows of a type's table: its members, those within them, its holes and the starts of lines.
function layoutRows(type) {
  return type.members.flatMap((field, index) => [
    ...(index > 0 && field.line !== type.members[index - 1].line ? [{ remark: `cache line ${field.line}` }] : []),
    field,
    ...field.parts.map((part) => ({ ...part, declaration: "\u2003" + part.member.slice(type.type.length) })),
    ...(field.hole_after > 0 ? [{ remark: `a hole of ${field.hole_after} bytes` }] : []),
  ]);
}

function layoutTable(type) {
  const hasLatency = type.members.some((field) => field.latency_mean !== null);
  const known = (value, show) => (value === null ? "–" : show(value));
  const usage = [
    ["Share", "share", (row) => shareColumn.show(row.share)],
    ["Reads", "number", (row) => known(row.reads, count)],
    ["Writes", "number", (row) => known(row.writes, count)],
    ...(hasLatency ? [["Mean latency", "number", (row) => known(row.latency_mean, latency)]] : []),
    ["Threads", "number", (row) => known(row.threads, count)],
    ["Functions", "name", (row) => row.functions.join(", ")]];
  const headings = [["Offset", "number"], ["Size", "number"], ["Member", "name"], ...usage];
  const line = (row) => {
    if (row.remark) {
      return element("tr.remark", Object.assign(element("td", row.remark), { colSpan: headings.length }));
    }
    const unsampled = (kind) => (kind === "share" && row.used ? "used, without waiting" : "");
    return element("tr",
      element("td.number", row.bits ? `${row.offset}:${row.bit_offset}` : String(row.offset ?? "")),
      element("td.number", row.bits ? `:${row.bits}` : String(row.size ?? "")),
      Object.assign(element("td.name", row.declaration), { title: row.declaration }),
      usage.map(([, kind, show]) => element("td." + kind, row.samples > 0 ? show(row) : unsampled(kind))));
  };
  return element("table", element("thead", element("tr", headings.map(([title, kind]) => element("th." + kind, title)))),
    element("tbody", layoutRows(type).map(line)));
}

function addLayouts() {
  if (!report.layouts?.length) return;
  addSection("layouts", "Layouts of the hottest types",
    "A member's share is of its type. A declaration has only the data members, without their initial values.",
    report.layouts.map((type, index) => Object.assign(element("details.listing",
      element("summary", element("b", percent(type.share)), ` ${type.type}: ${count(type.size)} bytes`,
        type.declared_at && `, at ${type.declared_at}`),
      layoutTable(type),
      type.proposals.flatMap((proposal) => [element("p", element("b", proposal.kind), ": ", proposal.text),
        element("pre", proposal.declaration.join("\n"))]),
      type.note && element("p.note", type.note)), { open: index === 0 })));
}
