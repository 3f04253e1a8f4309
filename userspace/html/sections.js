const placeOf = (code) => (/[:+]/.test(code.srcline ?? "") ? code.srcline : code.location ?? code.ip);
const functionColumn = member("Function", "name", "function");
const memberColumn = column("Member", "name", (part) => part.member ?? (part.untyped && `(${part.untyped})`));
// A field that is no more than its object, such as [heap], tells less than a member.
const dataName = ({ field, object, type, member }) => (type && field === object ? member : field ?? object);
const instructionColumns = [memberColumn, functionColumn, member("Source", "name", "srcline"),
  member("In the binary", "name", "location"), member("ip", "code", "ip")];

function addHeader() {
  const fact = (value, what) => element("span", element("b", value), " ", what);
  const { totals, host } = report;
  document.title = "addrtop: " + (report.target ?? report.source);
  document.querySelector("header").append(
    element("h1", element("b", "addrtop"), report.target ?? ""),
    element("p.note", [report.source_text, host.name, host.cpu_model, host.kernel].filter(Boolean).join(" · ")),
    element("div.facts", fact(duration(report.span_ns), "sampled"),
      ["seen", "filtered", "kept", "lost"].map((key) => fact(count(totals[key]), key))),
    ...report.sentences.map((text) => element("p.note", text)),
    ...(report.findings ?? []).map((text) => element("p.finding", text)),
    ...report.warnings.map((text) => element("p.warning", text)));
}

function addRanking() {
  const hasCode = "code" in report.rows[0];
  const missingObject = ({ code }) => {
    const recovery = code?.[0]?.recovery ?? "exact";
    const given = ["exact", "branch-target", "inferred", "reread", "kernel-exact", "kernel-likely"];
    if (given.includes(recovery)) return null;
    return recovery === "kernel" || recovery === "interrupts-off" ? "(in the kernel)" : "(no address)";
  };
  const keyColumns = report.keys.map((key) => column(key[0].toUpperCase() + key.slice(1),
    report.rows.some((row) => typeof row[key] === "string") ? "name" : "number",
    (row) => row[key] ?? (key === "object" ? missingObject(row) : null)));
  const codeColumns = [
    column("Hottest instruction", "name", (row) => (row.code.length > 0 ? placeOf(row.code[0]) : null)),
    member("Lines", "number", "lines", count), member("Spread", "code", "spread")];
  if (report.rows.some((row) => row.hottest_member) && !report.keys.includes("member")) {
    const withShare = (name, row) => (row.hottest_member_share >= 0.9 ? name
      : `${name} (${Math.round(100 * row.hottest_member_share)}%)`);
    keyColumns.splice(report.keys.indexOf("object") + 1, 0,
      member("Hottest member", "name", "hottest_member", withShare));
  }
  const detail = (row) => element("div",
    row.hottest_member && row.members.length > 1
      ? sortableTable([shareColumn, samplesColumn, memberColumn, member("Source", "name", "hottest_srcline")], row.members)
      : null,
    sortableTable([shareColumn, samplesColumn, ...instructionColumns], row.code));
  addSection("ranking", hasCode ? "Hot objects and their code" : "Ranking",
    `Shares are of all ${report.sort === "latency" ? "latency" : report.measures}. Click a heading to sort` +
    (hasCode ? ", or a row for its members and instructions. Lines counts the distinct cache lines sampled." : "."),
    sortableTable([shareColumn, samplesColumn, ...keyColumns, ...(hasCode ? codeColumns : []),
      ...latencyColumns()], report.rows, { detail: hasCode ? detail : null, firstRows: 12 }));
}

// The line's bytes, coloured by the threads that use them.
function byteMap(line) {
  const end = Math.max(...line.offsets.map(({ offset }) => offset + 1));
  const bytes = Math.max(64, 2 ** Math.ceil(Math.log2(end)));
  const users = [...new Set(line.offsets.map(({ tids }) => tids.join()))];
  return element("div.bytes", line.offsets.map((place) => {
    const { offset, width, tids } = place;
    const field = dataName(place);
    const part = styled(element("i", width >= 4 && field ? field.split(".").at(-1) : ""), {
      left: 100 * offset / bytes + "%",
      width: 100 * Math.min(width ?? 1, bytes - offset) / bytes + "%",
      background: paletteColour(users.indexOf(tids.join())),
    });
    addTip(part, () => [field ?? `offset ${offset}`, "tids " + tids.join(", ")]);
    return part;
  }));
}

function sharedLine(line) {
  const threadName = (tid) => [tid, line.threads.find((thread) => thread.tid === tid).comm].join(" ");
  const hasHitm = line.offsets.some(({ hitm }) => hitm !== null);
  const columns = [
    member("Offset", "number", "offset"),
    column("Field", "name", dataName),
    member("Reads", "number", "reads", count), member("Writes", "number", "writes", count),
    ...(hasHitm ? [member("HITM", "number", "hitm", count)] : []),
    column("Threads", "name", (offset) => offset.tids.map(threadName).join(", ")),
    column("Function", "name", (offset) => offset.code[0]?.function),
    column("Hottest instruction", "name", (offset) => (offset.code.length > 0 ? placeOf(offset.code[0]) : null))];
  const detail = (offset) => sortableTable([samplesColumn, ...instructionColumns], offset.code);
  return element("div.shared",
    element("p", element("span.verdict." + line.verdict, line.verdict + " sharing"), line.finding),
    element("p.note", `Line ${line.line} in pid ${line.pids.join(", ")}${line.input ? " of " + line.input : ""}: ` +
      `${count(line.samples)} samples, ${count(line.meetings)} meetings`),
    byteMap(line), sortableTable(columns, line.offsets, { detail }));
}

function addSharing(lines) {
  let note = "Lines on which threads take turns while one of them writes. False sharing is on " +
    "different bytes, so padding cures it.";
  if (lines?.length === 0) note = "None found: on no line did threads take turns while one wrote.";
  if (!lines) note = "These samples cannot tell. It takes single samples with a thread, an address and an operation.";
  addSection("sharing", "Shared cache lines", note, (lines ?? []).map(sharedLine));
}

function addTimeSplit(split) {
  if (split.no_address_instructions.length > 0) {
    addSection("no-address", "Instructions without an address",
      "Time in user code whose address could not be known, with the reason.",
      sortableTable([shareColumn, samplesColumn, member("Reason", "code", "recovery"), ...instructionColumns],
        split.no_address_instructions, { firstRows: 6 }));
  }
  if (split.kernel_functions.length > 0) {
    addSection("kernel", "In the kernel", "Each function with the user function that called in.",
      sortableTable([shareColumn, samplesColumn, functionColumn, member("Caller", "name", "caller")],
        split.kernel_functions, { firstRows: 6 }));
  }
}

addHeader();
if (report.heat_map) addHeatMap(report.heat_map);
if (report.rows.length > 0) {
  const leadsWithSharing = report.findings?.length > 0 && report.sharing.length <= 3;
  if (leadsWithSharing) addSharing(report.sharing);
  addRanking();
  if (!leadsWithSharing) addSharing(report.sharing);
}
addLayouts();
addAnnotation();
addWorkingSet();
addNuma();
if (report.histogram.length > 0) addLatency();
if (report.calls?.length > 0) addFlameGraph(report.calls);
if (report.time_split) addTimeSplit(report.time_split);
if (report.left_out.length > 0) {
  addSection("left-out", "Left out", "To keep this file small. The JSON and CSV reports have every row, with --top 0.",
    report.left_out.map((text) => element("p", text)));
}
