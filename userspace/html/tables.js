// A column has a title, a class for its cells, and the value of a row that it sorts by and shows.
const column = (title, kind, value, show = String) => ({ title, kind, value, show });
const member = (title, kind, key, show) => column(title, kind, (row) => row[key], show);
const shareColumn = member("Share", "share", "share", (share) =>
  [element("span", percent(share)), styled(element("i"), { width: 76 * share + "px" })]);
const samplesColumn = member("Samples", "number", "samples", count);

// The open detail of a row's line, which moves with the line when its table is sorted.
const openDetails = new WeakMap();

function tableRow(columns, row, detail) {
  const line = element("tr", columns.map(({ title, kind, value, show }) => {
    const isUnknown = (value(row) ?? null) === null;
    const cell = element("td." + kind, isUnknown ? "–" : show(value(row), row));
    cell.classList.toggle("unknown", isUnknown);
    if (kind === "name") cell.title = cell.textContent;
    if (kind !== "share") cell.dataset.title = title;
    return cell;
  }));
  if (!detail) return line;
  const toggle = () => {
    line.setAttribute("aria-expanded", !openDetails.has(line));
    openDetails.get(line)?.remove();
    if (openDetails.delete(line)) return;
    const opened = element("tr.detail", element("td", detail(row)));
    opened.firstChild.colSpan = columns.length;
    openDetails.set(line, opened);
    line.after(opened);
  };
  line.classList.add("opens");
  line.setAttribute("aria-expanded", false);
  line.tabIndex = 0;
  line.addEventListener("click", toggle);
  onKeys(line, { Enter: toggle, " ": toggle });
  return line;
}

const textOrder = new Intl.Collator("en", { numeric: true });

// Unknown values go last in either direction. Numbers within a text, such as a line's or a hexadecimal
// offset, count by their value.
function compareValues(left, right, sign) {
  if (left === null || right === null) return (left === null) - (right === null);
  const inDecimal = (text) => String(text).replace(/\b0x[0-9a-f]+\b/g, (hex) => BigInt(hex));
  return sign * (typeof left === "string" ? textOrder.compare(inDecimal(left), inDecimal(right)) : left - right);
}

// A click on a heading sorts by it, and a click on a row opens `detail(row)`. A search looks for each
// of its words in a row's cells and in `furtherNames(row)`. `total` is a row that stays last.
function sortableTable(columns, rows, { detail = null, firstRows = 15, furtherNames = () => [], total = null } = {}) {
  const body = element("tbody");
  const search = Object.assign(element("input"), { type: "search", placeholder: "Find a name", ariaLabel: "Find a name" });
  const more = element("button");
  const noMatch = Object.assign(element("p.note.no-match"), { role: "status" });
  // An entry gets its `line` and its `names` when they are first needed.
  const entries = rows.map((row) => ({ row }));
  let sorted = entries;
  let limit = firstRows;
  const matches = (entry, word) => {
    entry.names ??= [...columns.map(({ value }) => value(entry.row)), ...furtherNames(entry.row)]
      .filter((name) => typeof name === "string").join("\n").toLowerCase();
    return entry.names.includes(word);
  };
  const fill = () => {
    const words = search.value.toLowerCase().match(/\S+/g) ?? [];
    const found = sorted.filter((entry) => words.every((word) => matches(entry, word)));
    const shown = found.filter(({ line }, rank) => rank < limit || openDetails.has(line));
    body.replaceChildren(...shown.flatMap((entry) => {
      entry.line ??= tableRow(columns, entry.row, detail);
      return [entry.line, openDetails.get(entry.line) ?? []].flat();
    }));
    more.textContent = `Show all ${found.length} rows`;
    more.hidden = shown.length === found.length;
    noMatch.hidden = found.length > 0 || words.length === 0;
    noMatch.textContent = noMatch.hidden ? "" : `None of the ${rows.length} rows has “${words.join(" ")}”.`;
  };
  const headings = columns.map(({ title, kind, value }) => {
    const heading = element("th." + kind, element("button", title));
    heading.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const descends = before ? before === "ascending" : kind === "number" || kind === "share";
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
      sorted = [...entries].sort((left, right) =>
        compareValues(value(left.row) ?? null, value(right.row) ?? null, descends ? -1 : 1));
      fill();
    });
    return heading;
  });
  search.addEventListener("input", fill);
  more.addEventListener("click", () => {
    limit = rows.length;
    fill();
  });
  fill();
  return element("div",
    element("table.sortable", element("thead", element("tr", headings)), body,
      total && element("tfoot", tableRow(columns, total, null))),
    noMatch, rows.length > firstRows ? element("div.controls", more, search) : null);
}
