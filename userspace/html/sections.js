const placeOf = (code) => (/[:+]/.test(code.srcline ?? "") ? code.srcline : code.location ?? code.ip);
const functionColumn = member("Function", "name", "function");
const memberColumn = column("Member", "name", (part) => part.member ?? (part.untyped && `(${part.untyped})`));
// A field that is no more than its object, such as [heap], tells less than a member.
const dataName = ({ field, object, type, member }) => (type && field === object ? member : field ?? object);
const instructionColumns = [memberColumn, functionColumn, member("Source", "name", "srcline"),
  member("In the binary", "name", "location"), member("ip", "code", "ip")];

// As in "postgres on db7, 2025-03-01 13:03 UTC", from whatever of that is known.
function pageTitle() {
  const { program, other_programs: others, host, began } = report;
  const what = program === null ? report.target ?? report.source
    : program + (others > 0 ? ` and ${count(others)} other program${others > 1 ? "s" : ""}` : "");
  return what + (host.name ? " on " + host.name : "") + (began ? `, ${began.slice(0, 16).replace("T", " ")} UTC` : "");
}

function addHeader() {
  const fact = (value, what) => element("span", element("b", value), " ", what);
  const { totals, host } = report;
  document.title = "addrtop: " + pageTitle();
  document.querySelector("header").append(
    element("h1", element("b", "addrtop"), pageTitle()),
    element("p.note", [report.target && "target " + report.target, report.source_text, host.cpu_model, host.kernel]
      .filter(Boolean).join(" · ")),
    element("div.facts", fact(duration(report.span_ns), "sampled"),
      ["seen", "filtered", "kept", "lost"].map((key) => fact(count(totals[key]), key))),
    ...report.sentences.map((text) => element("p.note", text)),
    ...(report.findings ?? []).map((text) => element("p.finding", text)),
    ...report.warnings.map((text) => element("p.warning", text)));
}

function addAdviceList(advice) {
  addSection("advice", "Advice",
    `Each share is the part of all ${rankedByName} that is at stake. The gain will be smaller, so measure it.`,
    advice.map(({ kind, share, text }) =>
      element("div.advice", element("b", percent(share)), element("span.verdict", kind), element("p", text))));
}

// A table of the hottest parts of a row, and a line for the samples that they leave out.
function tableOfParts(columns, parts, row, what) {
  const rest = row.samples - parts.reduce((sum, { samples }) => sum + samples, 0);
  return element("div",
    sortableTable([{ ...shareColumn, title: "Share of the row" }, samplesColumn, ...columns], parts),
    rest > 0 ? element("p.note.rest", `and ${count(rest)} more sample${rest > 1 ? "s" : ""} on other ${what}`) : null);
}

// The names behind a row of the ranking: its members and code, and the fields of its shared lines.
function namesBehind(row) {
  const isOfRow = (offset) => offset.object === row.object &&
    offset.code.some((code) => !("function" in row) || code.function === row.function);
  return [...(row.members ?? []).map((part) => part.member),
    ...(row.code ?? []).flatMap((code) => [code.function, code.srcline, code.location, code.ip]),
    ...(report.sharing ?? []).flatMap((line) => line.offsets.filter(isOfRow).map((offset) => offset.field))];
}

// How each row differs between the ranks of a job, in the unit that its share is of.
function rankColumns() {
  if (!("ranks_mean" in report.rows[0])) return [];
  const isTime = report.sort === "latency" ? report.latency_unit === "ns" : report.measures === "time";
  const show = isTime ? duration : count;
  return [member("Least in a rank", "number", "ranks_min", show), member("Mean", "number", "ranks_mean", show),
    member("Most", "number", "ranks_max", show), member("Outlier rank", "number", "outlier_rank")];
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
      ? tableOfParts([memberColumn, member("Source", "name", "hottest_srcline")], row.members, row, "members")
      : null,
    tableOfParts(instructionColumns, row.code, row, "instructions"));
  addSection("ranking", hasCode ? "Hot objects and their code" : "Ranking",
    "Click a heading to sort" + (hasCode ? ", or a row for its members and instructions. Lines counts the " +
      "distinct cache lines sampled. “few” means that eight of them hold half of the row's samples, so look for " +
      "sharing or slow instructions; “spread” means that they do not, so look for cache misses." : "."),
    sortableTable([{ ...shareColumn, title: "Share of " + rankedByName }, samplesColumn, ...keyColumns,
      ...rankColumns(), ...(hasCode ? codeColumns : []), ...latencyColumns()], report.rows,
    { detail: hasCode ? detail : null, firstRows: 12, furtherNames: namesBehind }));
}

// The line's bytes, coloured by the threads that use them.
function byteMap(line) {
  const { bytes } = line;
  const users = [...new Set(line.offsets.map(({ tids }) => tids.join()))];
  return chartOfParts(element("div.bytes", line.offsets.map((place) => {
    const { offset, width, tids } = place;
    const field = dataName(place);
    const part = styled(element("i", width >= 4 && field ? field.split(".").at(-1) : ""), {
      left: 100 * offset / bytes + "%",
      width: 100 * Math.min(width ?? 1, bytes - offset) / bytes + "%",
      background: paletteColour(users.indexOf(tids.join())),
    });
    addTip(part, () => [`Field: ${field ?? "unknown"}`, `Offset: ${offset}`, "Threads: " + tids.join(", ")]);
    return part;
  })), "Bytes of the line " + line.line);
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
    element("p.note", `${line.pair ? "The two lines at" : "Line"} ${line.line} in pid ${line.pids.join(", ")}` +
      `${line.input ? " of " + line.input : ""}: ` +
      `${count(line.samples)} samples, ${count(line.meetings)} meetings`),
    byteMap(line), sortableTable(columns, line.offsets, { detail }));
}

function addSharing(lines) {
  let note = "Lines on which threads on different CPUs take turns while one of them writes. False sharing is on " +
    "different bytes, so padding cures it; true sharing is on the same bytes. A meeting is a sample that shows " +
    "the line passing from one thread to another.";
  if (lines?.length === 0) note = report.sharing_note;
  if (!lines) note = "These samples cannot tell. It takes single samples with a thread, an address and an operation.";
  addSection("sharing", "Shared cache lines", note, (lines ?? []).map(sharedLine),
    lines?.length > 0 && report.sharing_note ? element("p.note", report.sharing_note) : null);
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
if (report.advice.length > 0) addAdviceList(report.advice);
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
