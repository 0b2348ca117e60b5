// Text from a run enters the page through append() alone, which never parses it.
const PAGE = 50;
const $ = (id) => document.getElementById(id);
const { arms, rows, packs } = JSON.parse($("data").textContent);
let matches = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const [agent, finding] = [$("agent").value, $("finding").value];
  matches = rows.filter(
    (row) =>
      (!agent || row.agent === agent) &&
      (!finding || row.findings.includes(finding)) &&
      words.every((word) => searchable(row).includes(word)),
  );
  $("count").value = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  $("rows").replaceChildren();
  showMore();
}

function searchable(row) {
  const texts = () => [row.task, row.category, row.question, ...row.findings, ...row.answers];
  return (row.searchable ??= texts().join("\n").toLowerCase());
}

function showMore() {
  const shown = $("rows").children.length;
  const added = matches.slice(shown, shown + PAGE).map(tableRow);
  $("rows").append(...added);
  $("more").hidden = shown + PAGE >= matches.length;
  return added;
}

function tableRow(row) {
  const made = element(
    "tr",
    "",
    element("td", "", element("button", "", row.task)),
    element("td", "", row.agent),
    element("td", "question", row.question),
    ...row.outcomes.map((outcome) => element("td", outcome, outcome)),
    element("td", "", row.findings.join(", ")),
  );
  made.addEventListener("click", () => showDetail(row));
  return made;
}

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

async function showDetail(row) {
  const { task, panels } = (await unpack(packs[row.pack]))[row.place];
  $("detail-title").replaceChildren(`${row.task} · ${row.agent}`);
  $("detail-task").replaceChildren(...parts(task));
  $("panels").replaceChildren(
    ...panels.map((panel) => {
      const title = element("h3", "", `${panel.title}: `, element("span", panel.outcome, panel.outcome));
      return element("article", "", title, ...parts(panel.parts));
    }),
  );
  $("detail").showModal();
}

function parts(byHeading) {
  return Object.entries(byHeading).map(([heading, entries]) =>
    element("div", "", element("h4", "", heading), ...entries.map(entry)),
  );
}

function entry({ caption, mark, spans }) {
  const pieces = spans.map(([text, kind]) => (kind ? element("mark", kind, text) : text));
  return element("div", `entry ${mark}`, element("small", "", caption), element("pre", "", ...pieces));
}

function offer(select, values) {
  select.append(...[...new Set(values)].map((value) => new Option(value, value)));
  select.addEventListener("change", filter);
}

$("columns").append(
  ...["Task", "Agent", "Question", ...arms, "Finding"].map((name) => element("th", "", name)),
);
offer($("agent"), rows.map((row) => row.agent));
offer($("finding"), rows.flatMap((row) => row.findings).sort());
$("search").addEventListener("input", filter);
$("more").addEventListener("click", () => showMore()[0].querySelector("button").focus());
$("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== $("search") && !$("detail").open) {
    event.preventDefault();
    $("search").focus();
  }
});
filter();
