// Names come from other people's processes, so they reach the page only as text nodes.
const report = JSON.parse(document.getElementById("data").textContent, (key, value) =>
  typeof value === "string" ? printable(value) : value);

// Shows control characters and direction overrides instead of obeying them.
function printable(text) {
  return text.replace(/[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
    (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0"));
}

// `spec` is a tag with its classes, as in "p.note".
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

function addSection(id, title, note, ...children) {
  const section = element("section", element("h2", title), element("p.note", note), ...children);
  section.id = id;
  document.querySelector("main").append(section);
}

// `describe(event)` gives the lines to show beside the pointer.
function addTip(target, describe) {
  const tip = document.getElementById("tip");
  target.addEventListener("mouseleave", () => { tip.hidden = true; });
  target.addEventListener("mousemove", (event) => {
    tip.textContent = describe(event).join("\n");
    tip.hidden = false;
    styled(tip, {
      left: Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24)) + "px",
      top: Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4) + "px",
    });
  });
}

const count = (value) => Math.round(value).toLocaleString("en-US");
const percent = (share) => (100 * share).toFixed(1) + "%";

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; ++unit) value /= step;
  return Number(value.toPrecision(3)) + " " + units[unit];
}

const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const latency = (value) => (report.latency_unit === "ns" ? duration(value) : count(value));
const weight = (value) => (report.measures === "time" ? duration(value) : count(value) + " events");

// A column has a title, a class for its cells, and the value of a row that it sorts by and shows.
const column = (title, kind, value, show = String) => ({ title, kind, value, show });
const member = (title, kind, key, show) => column(title, kind, (row) => row[key], show);
const shareColumn = member("Share", "share", "share", (share) =>
  [element("span", percent(share)), styled(element("i"), { width: 76 * share + "px" })]);
const samplesColumn = member("Samples", "number", "samples", count);

function tableRow(columns, row, detail) {
  const line = element("tr", columns.map(({ kind, value, show }) => {
    const cell = element("td." + kind, (value(row) ?? null) === null ? "–" : show(value(row), row));
    if (kind === "name") cell.title = cell.textContent;
    return cell;
  }));
  if (!detail) return line;
  let opened = null;
  const toggle = () => {
    if (opened) {
      opened.remove();
      opened = null;
      return;
    }
    opened = element("tr.detail", element("td", detail(row)));
    opened.firstChild.colSpan = columns.length;
    line.after(opened);
  };
  line.classList.add("opens");
  line.tabIndex = 0;
  line.addEventListener("click", toggle);
  line.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  return line;
}

// Unknown values go last in either direction.
function compareValues(left, right, sign) {
  if (left === null || right === null) return (left === null) - (right === null);
  const isHex = (value) => /^0x[0-9a-f]+$/.test(value);
  if (isHex(left) && isHex(right)) return sign * Number(BigInt(left) - BigInt(right));
  return sign * (typeof left === "string" ? left.localeCompare(right) : left - right);
}

// A click on a heading sorts by it, and a click on a row opens `detail(row)`.
function sortableTable(columns, rows, { detail = null, firstRows = 15 } = {}) {
  const body = element("tbody");
  const search = Object.assign(element("input"), { type: "search", placeholder: "Find a name" });
  const more = element("button", `Show all ${rows.length} rows`);
  let sorted = rows;
  let limit = firstRows;
  const fill = () => {
    const wanted = search.value.toLowerCase();
    const found = sorted.filter((row) => columns.some(({ value }) =>
      wanted === "" || (typeof value(row) === "string" && value(row).toLowerCase().includes(wanted))));
    body.replaceChildren(...found.slice(0, limit).map((row) => tableRow(columns, row, detail)));
    more.hidden = found.length <= limit;
  };
  const headings = columns.map(({ title, kind, value }) => {
    const heading = element("th." + kind, element("button", title));
    heading.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const descends = before ? before === "ascending" : kind === "number" || kind === "share";
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
      sorted = [...rows].sort((left, right) =>
        compareValues(value(left) ?? null, value(right) ?? null, descends ? -1 : 1));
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
  return element("div", element("table", element("thead", element("tr", headings)), body),
    rows.length > firstRows ? element("div.controls", more, search) : null);
}
